//! MongoDB's `OP_MSG`: the command, and the collection that it is for.
//!
//! The body is a BSON document whose first key is the command.

use memchr::memmem;

use super::reading::{Kind, Message, Reading, push_ascii, split_once};

const OP_MSG: [u8; 4] = 2013u32.to_le_bytes();
const MORE_TO_COME: u8 = 2;
const BSON_STRING: u8 = 2;
/// Those whose value is a collection's name. That of another may be a user's, or a secret.
const ON_COLLECTIONS: [&[u8]; 9] = [
    b"find",
    b"insert",
    b"update",
    b"delete",
    b"aggregate",
    b"count",
    b"distinct",
    b"findAndModify",
    b"createIndexes",
];

pub fn read(message: Message<'_>) -> Option<Reading> {
    let (header, body) = message.head.split_first_chunk::<16>()?;
    let [_, _, answers, opcode] = header.as_chunks().0 else { return None };
    let [flags, _, _, 0, 0, _, _, _, _, kind, ref element @ ..] = *body else { return None };
    if *opcode != OP_MSG {
        return None;
    } else if *answers != [0; 4] {
        return Some(Reading::REPLY);
    }
    let (command, value) = split_once(element, 0)?;
    if !command.iter().all(u8::is_ascii_alphabetic) {
        return None;
    }
    let mut name = String::from("MongoDB ");
    push_ascii(&mut name, command);
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    if let Some((collection, _)) = value.get(4..).and_then(|text| split_once(text, 0))
        && kind == BSON_STRING
        && ON_COLLECTIONS.contains(&command)
        && collection.iter().all(is_plain)
    {
        name.push(' ');
        push_ascii(&mut name, collection);
    }
    // Each driver keeps a `hello` waiting for news of the cluster, and a change stream a `getMore`.
    let has = |key: &[u8]| memmem::find(value, key).is_some();
    let waits = has(b"maxAwaitTimeMS\0") || (command == b"getMore" && has(b"maxTimeMS\0"));
    Some(match flags & MORE_TO_COME {
        0 => Reading::new(name, if waits { Kind::Waits } else { Kind::Request }),
        _ => Reading::new(name, Kind::OneWay),
    })
}
