//! Recognises what the client of a message broker sends before it goes on listening.
//!
//! It acknowledges, beats its heart or asks for a long poll, and the next message comes when there is one.

use super::reading::{Kind, Message, Reading};

const AMQP_FRAME_END: u8 = 0xce;
const AMQP_BASIC: u8 = 60;
const KAFKA_FETCH: u8 = 1;
const NATS_WORDS: [&[u8]; 5] = [b"PONG\r\n", b"PUB ", b"HPUB ", b"SUB ", b"UNSUB "];

pub fn read(message: Message<'_>) -> Option<Reading> {
    let has_len = |len: usize| message.len == len as u64;
    let listens = match *message.head {
        // AMQP 0-9-1: a heartbeat, and basic.ack, reject, nack and publish.
        [8, 0, 0, 0, 0, 0, 0, AMQP_FRAME_END] => true,
        [1, _, _, 0, 0, _, _, 0, AMQP_BASIC, 0, 80 | 90 | 120 | 40, ..] => true,
        // MQTT: PINGREQ, PUBACK, PUBREC and PUBCOMP.
        [0xc0, 0] | [0x40 | 0x50 | 0x70, 2, _, _] => !message.is_cut(),
        // A whole frame of a WebSocket's client, which is masked.
        [0x81 | 0x82 | 0x89 | 0x8a, 0xfe, high, low, ..] => {
            has_len(8 + usize::from(u16::from_be_bytes([high, low])))
        }
        [0x81 | 0x82 | 0x89 | 0x8a, len @ 0x80..0xfe, ..] => has_len(6 + usize::from(len & 0x7f)),
        [0, 0, high, low, 0, KAFKA_FETCH, 0, 0..32, ..] => {
            has_len(4 + usize::from(u16::from_be_bytes([high, low])))
        }
        _ => {
            NATS_WORDS.iter().any(|word| message.head.starts_with(word))
                && message.head.contains(&b'\r')
        }
    };
    listens.then_some(Reading::unnamed(Kind::Waits))
}
