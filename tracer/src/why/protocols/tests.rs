use proptest::prelude::*;

use super::reading::MAX_NAME;
use super::*;

fn cut(connection: &mut Connection, bytes: &[u8], limit: usize) -> Named {
    let head = &bytes[..bytes.len().min(limit)];
    connection.name(Message { head, len: bytes.len() as u64, is_datagram: false })
}

fn next(connection: &mut Connection, bytes: &[u8]) -> Named {
    cut(connection, bytes, 256)
}

fn first(bytes: impl AsRef<[u8]>) -> Named {
    next(&mut Connection::default(), bytes.as_ref())
}

fn datagram(head: &[u8]) -> Named {
    Connection::default().name(Message { head, len: head.len() as u64, is_datagram: true })
}

fn text(named: Named) -> String {
    named.name.unwrap_or_else(|| "(none)".into())
}

fn get(target: &str) -> Vec<u8> {
    format!("GET {target} HTTP/1.1\r\nHost: shop\r\nCookie: id=hunter\r\n\r\n").into()
}

fn resp(words: &[&str]) -> Vec<u8> {
    let strings: String =
        words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{strings}", words.len()).into()
}

fn postgres(letter: u8, body: &str) -> Vec<u8> {
    [&[letter], &(body.len() as u32 + 4).to_be_bytes()[..], body.as_bytes()].concat()
}

fn query(sql: &str) -> Vec<u8> {
    postgres(b'Q', &format!("{sql}\0"))
}

fn parse(name: &str, sql: &str) -> Vec<u8> {
    postgres(b'P', &format!("{name}\0{sql}\0\0\0"))
}

fn bind(name: &str) -> Vec<u8> {
    let bind = postgres(b'B', &format!("\0{name}\0\0\0\0\x01\0\0\0\x06hunter\0\0"));
    [bind, postgres(b'E', "\0\0\0\0\0"), postgres(b'S', "")].concat()
}

fn mysql(sequence: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [&(body.len() as u32).to_le_bytes()[..3], &[sequence], body].concat()
}

fn execute(id: u8) -> Vec<u8> {
    mysql(0, [0x17, id, 0, 0, 0, 0, 1, 0, 0, 0])
}

fn dns(flags: u16, domain: &str, kind: u8) -> Vec<u8> {
    let mut bytes = [[0x12, 0x34], flags.to_be_bytes(), [0, 1], [0; 2], [0; 2], [0; 2]].concat();
    for label in domain.split('.') {
        bytes.push(label.len() as u8);
        bytes.extend(label.bytes());
    }
    bytes.extend([0, 0, kind, 0, 1]);
    bytes
}

fn fastcgi() -> Vec<u8> {
    let params = b"\x0e\x04REQUEST_METHODPOST\x0b\x0eREQUEST_URI/cart/17?pin=1";
    let begin = [1, 1, 0, 1, 0, 8, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    [&begin[..], &[1, 4, 0, 1, 0, params.len() as u8, 0, 0], params].concat()
}

#[test]
fn path_keeps_its_words_and_loses_its_values() {
    for (target, name) in [
        ("/", "/"),
        ("/orders/1234?card=4111", "/orders/?"),
        ("/api/v2/orders/550e8400-e29b-41d4-a716-446655440000/items/", "/api/v2/orders/?/items/"),
        ("/blobs/deadbeefcafe", "/blobs/?"),
        ("/mail/ann@example.test", "/mail/?"),
        ("/mail/ann%40example.test", "/mail/?"),
        ("/s/kXqPzRtWbn", "/s/?"),
        ("/s/xkqjzpwmvbtr", "/s/?"),
        ("/users/alice/repos", "/users/?/repos"),
        ("/users/me", "/users/me"),
        ("/cart;jsessionid=abc", "/cart"),
        ("/v1.43/containers/json", "/v1.43/containers/json"),
        ("/oauth2/getUserById/index.html", "/oauth2/getUserById/index.html"),
        ("/.well-known/openid-configuration", "/.well-known/openid-configuration"),
        (
            "/healthz/checkout/dashboard/graphql/webhooks",
            "/healthz/checkout/dashboard/graphql/webhooks",
        ),
        ("http://ann:hunter@proxy.test/a/7", "/a/?"),
        ("/\u{202e}evil", "/?"),
    ] {
        assert_eq!(text(first(get(target))), format!("GET {name}"));
    }
}

#[test]
fn request_line_may_be_cut() {
    assert_eq!(text(first(get(&format!("/find?q={}", "a".repeat(300))))), "GET /find");
    assert_eq!(text(cut(&mut Connection::default(), &get("/files/ab12"), 13)), "GET /files/...");
}

#[test]
fn sql_loses_every_literal() {
    for (sql, name) in [
        (
            "SELECT  *\n FROM t WHERE a='it''s' AND b=-1.5e-3;",
            "SELECT * FROM t WHERE a = ? AND b = ?",
        ),
        (
            "select count(*) from \"T\" where t.x2 = $1::int",
            "select count(*) from \"T\" where t.x2 = ?::int",
        ),
        (r"SELECT E'a\'b', $x$ $$ ' $x$, U&'d', x'ff', 0x1f, .5", "SELECT ?, ?, ?, ?, ?, ?"),
        ("/* a /* b */ c */ SELECT 1 -- it's\n+ a - 2", "SELECT ? + a - ?"),
        (
            "SELECT a FROM t WHERE b IN (1, 2, 3) OR c IN (SELECT 1)",
            "SELECT a FROM t WHERE b IN (?) OR c IN (SELECT ?)",
        ),
        (
            "INSERT INTO t (a, b) VALUES (1, now()), (2, NULL) RETURNING a",
            "INSERT INTO t (a, b) VALUES (?) RETURNING a",
        ),
        (
            "UPDATE t SET a = NULL, b = true WHERE c IS NULL",
            "UPDATE t SET a = ?, b = ? WHERE c IS NULL",
        ),
        ("SELECT a = ANY(ARRAY[1,2])", "SELECT a = ANY(ARRAY[?])"),
        ("SET app.token = hunter", "SET app.token = ?"),
        ("SAVEPOINT \"s1402_x1\"", "SAVEPOINT \"s?\""),
        (r"SELECT 'a\', 'hunter'", "SELECT ?"),
        ("-- ping", "SQL"),
    ] {
        assert_eq!(text(first(query(sql))), name);
    }
    for (sql, name) in [
        (
            r#"SELECT `a` FROM t WHERE b = "x" AND c = 'O\'Neil' # d"#,
            "SELECT `a` FROM t WHERE b = ? AND c = ?",
        ),
        (r"SELECT _utf8mb4'x\\', @@version, 'a' 'b'", "SELECT ?, @@version, ?"),
        (r"SELECT 'a\', 'hunter'", "SELECT ?"),
    ] {
        assert_eq!(text(first(mysql(0, format!("\x03{sql}")))), name);
    }
}

#[test]
fn value_that_is_cut_gives_the_same_name() {
    let long = "x".repeat(300);
    assert_eq!(text(first(query(&format!("SELECT a WHERE b = '{long}'")))), "SELECT a WHERE b = ?");
    for padding in 0..8 {
        let rows = format!("{}{}", " ".repeat(padding), "(1,'a'),".repeat(50));
        let insert = query(&format!("INSERT INTO t VALUES {rows}(1,'a')"));
        assert_eq!(text(first(insert)), "INSERT INTO t VALUES (?)");
    }
    assert_eq!(text(first(query(&format!("SELECT a, {long}")))), "SELECT a, ...");
}

#[test]
fn long_statement_keeps_its_table_and_condition() {
    let name = |sql: String| text(cut(&mut Connection::default(), &query(&sql), 4096));
    let columns = "orders.created, ".repeat(40);
    assert_eq!(
        name(format!("SELECT {columns}id FROM orders WHERE id = 7")),
        "SELECT ... FROM orders WHERE id = ?"
    );
    let update = name(format!("UPDATE orders SET {} b = 1 WHERE id = 7", "a = 1, ".repeat(60)));
    assert!(update.starts_with("UPDATE orders SET a") && update.ends_with("... WHERE id = ?"));
}

#[test]
fn bind_has_the_sql_of_its_parse() {
    let connection = &mut Connection::default();
    assert_eq!(text(next(connection, &bind("S_1"))), "EXECUTE S_1");
    next(connection, &parse("S_1", "SELECT a FROM t WHERE b = $1"));
    assert_eq!(text(next(connection, &bind("S_1"))), "SELECT a FROM t WHERE b = ?");
    next(connection, &postgres(b'C', "SS_1\0"));
    assert_eq!(text(next(connection, &bind("S_1"))), "EXECUTE S_1");
    let pipeline = [parse("", "BEGIN"), bind(""), parse("", "DELETE FROM t"), bind("")].concat();
    assert_eq!(text(next(connection, &pipeline)), "DELETE FROM t");
}

#[test]
fn a_round_trip_that_only_prepares_is_not_counted_as_the_query() {
    let (connection, sync) = (&mut Connection::default(), postgres(b'S', ""));
    let prepare = [parse("", "SELECT a"), postgres(b'D', "S\0"), sync.clone()].concat();
    assert_eq!(text(next(connection, &prepare)), "PREPARE SELECT a");
    assert_eq!(text(next(connection, &[bind(""), sync.clone()].concat())), "SELECT a");
    let both = [parse("", "SELECT b"), bind(""), sync].concat();
    assert_eq!(text(next(connection, &both)), "SELECT b");
}

#[test]
fn unnamed_statement_is_trusted_for_one_turn() {
    let connection = &mut Connection::default();
    next(connection, &parse("", "SELECT a"));
    assert_eq!(next(connection, &postgres(b'1', "")).kind, Kind::Reply);
    assert_eq!(text(next(connection, &bind(""))), "SELECT a");
    assert_eq!(text(next(connection, &bind(""))), "EXECUTE");
    next(connection, &parse("", "SELECT a"));
    connection.note_missed_turns();
    assert_eq!(text(next(connection, &bind(""))), "EXECUTE");
}

#[test]
fn statements_unused_for_longest_are_forgotten() {
    let connection = &mut Connection::default();
    for index in 0..1000 {
        next(connection, &parse(&format!("s{index}"), "SELECT a"));
        assert_eq!(text(next(connection, &bind("s0"))), "SELECT a");
    }
    assert_eq!(text(next(connection, &bind("s1"))), "EXECUTE s1");
}

#[test]
fn mysql_statement_is_known_by_its_reply_or_by_its_place() {
    let connection = &mut Connection::default();
    assert_eq!(text(next(connection, &execute(3))), "EXECUTE ?");
    assert_eq!(text(next(connection, &mysql(0, "\x16SELECT a"))), "PREPARE SELECT a");
    next(connection, &mysql(1, [0, 4, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    next(connection, &mysql(0, "\x16SELECT b"));
    assert_eq!(text(next(connection, &execute(5))), "SELECT b");
    assert_eq!(text(next(connection, &execute(4))), "SELECT a");
    next(connection, &mysql(0, "\x16SELECT c"));
    next(connection, &mysql(0, "\x16SELECT d"));
    assert_eq!(text(next(connection, &execute(6))), "EXECUTE ?");
    let close_and_query = [mysql(0, [0x19, 4, 0, 0, 0]), mysql(0, "\x03COMMIT")].concat();
    assert_eq!(text(next(connection, &close_and_query)), "COMMIT");
}

#[test]
fn mysql_query_attributes_are_passed_over() {
    assert_eq!(text(first(mysql(0, "\x03\0\x01SELECT 1"))), "SELECT ?");
    assert_eq!(
        text(first(mysql(0, b"\x03\x01\x01\0\x01\xfe\0\x02id\x06hunterSELECT 1"))),
        "SELECT ?"
    );
}

#[test]
fn logins_are_named_without_their_content() {
    let connection = &mut Connection::default();
    assert_eq!(text(next(connection, b"\0\0\0\x12\0\x03\0\0user\0ann\0\0")), "PostgreSQL startup");
    assert_eq!(text(next(connection, &postgres(b'p', "hunter\0"))), "PostgreSQL password");
    let connection = &mut Connection::default();
    let login = [&[0x8d, 0xa6, 0xff, 1, 0, 0, 0, 1, 45][..], &[0; 23], b"ann\0\x06hunter"].concat();
    assert_eq!(text(next(connection, &mysql(1, login))), "MySQL login");
    assert_eq!(next(connection, &mysql(2, b"\xfemysql_clear_password\0")).kind, Kind::Reply);
    assert_eq!(text(next(connection, &mysql(3, "hunter\0"))), "MySQL password");
}

#[test]
fn redis_command_shows_the_shape_of_its_key() {
    for (command, name) in [
        ("GET order:17", "GET order:?"),
        ("set user:alice hunter", "SET user:?"),
        ("HGET app:user:17:cart field", "HGET app:user:?:cart"),
        ("GET :1:views", "GET :?:views"),
        ("INCR visits", "INCR visits"),
        ("GET session_8f3a", "GET session_?"),
        ("GET ann.lee@example.test", "GET ?"),
        ("AUTH ann hunter", "AUTH"),
        ("HELLO 3 AUTH ann hunter", "HELLO"),
        ("CONFIG set requirepass hunter", "CONFIG SET"),
        ("EVALSHA abc 1 lock:7 hunter", "EVALSHA lock:?"),
        ("EVAL return 0 hunter", "EVAL"),
        ("XREAD COUNT 1 STREAMS events 0", "XREAD events"),
        ("JSON.GET doc:1", "JSON.GET doc:?"),
        ("name hunter", "(none)"),
        ("type hunter", "TYPE ?"),
    ] {
        assert_eq!(text(first(resp(&command.split(' ').collect::<Vec<_>>()))), name);
    }
    assert_eq!(text(first([resp(&["GET", "a:1"]), resp(&["PING"])].concat())), "GET a:?");
    assert_eq!(text(first("SET order:1 hunter\r\n")), "SET order:?");
    assert_eq!(text(first("KEYS order:1*\r\n")), "KEYS order:?");
    assert_eq!(text(first("LRANGE jobs 0 -1\r\n")), "LRANGE jobs");
}

#[test]
fn dns_question_is_named_over_udp_and_tcp() {
    let question = dns(0x0100, "Billing.example.test", 1);
    assert_eq!(text(datagram(&question)), "DNS A billing.example.test");
    let framed = [&[0, question.len() as u8], &question[..]].concat();
    assert_eq!(text(first(framed)), "DNS A billing.example.test");
    assert_eq!(text(datagram(&dns(0x0120, "7.0.0.10.in-addr.arpa", 12))), "DNS PTR ?.in-addr.arpa");
    assert_eq!(datagram(&dns(0x8183, "a.test", 28)).kind, Kind::Reply);
}

#[test]
fn memcached_and_fastcgi_are_named() {
    assert_eq!(text(first("get order:17 order:18\r\n")), "get order:?");
    assert_eq!(text(first("set order:17 0 60 6\r\nhunter\r\n")), "set order:?");
    assert_eq!(text(first(fastcgi())), "POST /cart/?");
}

/// Messages that show their protocol and their kind by themselves.
fn specimens() -> Vec<(Vec<u8>, Protocol, Kind)> {
    use Kind::*;
    use Protocol::*;
    let column = mysql(2, "\x03def\0\0\0\x01a");
    vec![
        (get("/pods?watch=true"), Http, Waits),
        (get("/pods?watch=false"), Http, Request),
        (b"GET /ws HTTP/1.1\r\nupgrade: WebSocket\r\n\r\n".into(), Http, Waits),
        (b"GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n".into(), Http, Request),
        (b"GET /feed HTTP/1.1\r\nAccept: text/event-stream\r\n\r\n".into(), Http, Waits),
        (b"POST / HTTP/1.1\r\n\r\nUpgrade: websocket\r\n".into(), Http, Request),
        (b"HTTP/1.1 200 OK\r\n".into(), Http, Reply),
        (resp(&["BLPOP", "jobs", "0"]), Redis, Waits),
        (resp(&["XREAD", "BLOCK", "0", "STREAMS", "a", "$"]), Redis, Waits),
        (resp(&["SUBSCRIBE", "news"]), Redis, Waits),
        (resp(&["REPLCONF", "ACK", "7"]), Redis, OneWay),
        (resp(&["message", "news", "hunter"]), Redis, Reply),
        (b"*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n".into(), Redis, Reply),
        (b"+OK\r\n".into(), Redis, Reply),
        (b"$-1\r\n".into(), Redis, Reply),
        (query("LISTEN jobs"), Postgres, Waits),
        (query("SELECT a FROM t WHERE b IN ('c', $$d$$) /* e */"), Postgres, Request),
        ([parse("s", "SELECT $1"), bind("s")].concat(), Postgres, Request),
        (postgres(b'X', ""), Postgres, OneWay),
        (postgres(b'C', "SELECT 1\0"), Postgres, Reply),
        (postgres(b'T', "\0\x01id\0"), Postgres, Reply),
        (postgres(b'E', "SERROR\0VERROR\0C42601\0\0"), Postgres, Reply),
        (postgres(b'R', "\0\0\0\0"), Postgres, Reply),
        (mysql(0, format!("\n8.0.36\0{}", "x".repeat(40))), Mysql, Reply),
        (mysql(1, [0, 0, 0, 2, 0, 0, 0]), Mysql, Reply),
        ([mysql(1, [1]), column].concat(), Mysql, Reply),
        (mysql(0, [1]), Mysql, OneWay),
        (mysql(0, [0x19, 1, 0, 0, 0]), Mysql, OneWay),
        (mysql(0, b"\x03\x01\x01\0\x01\xfe\0\x01a\x01bSELECT @a, \"b\""), Mysql, Request),
        ([&[0, 24], &dns(0x0100, "a.test", 1)[..]].concat(), Dns, Request),
        (b"set a 0 0 1 noreply\r\nb\r\n".into(), Memcached, OneWay),
        (b"VALUE a 0 1\r\nb\r\nEND\r\n".into(), Memcached, Reply),
        (fastcgi(), FastCgi, Request),
        (b"\x17\x03\x03\x00\x40".into(), Tls, Request),
        (b"\x16\x03\x03\x00\x7a\x02\x00\x00\x76\x03\x03".into(), Tls, Reply),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), Http2, Request),
        (b"\0\0\x02\x01\x05\0\0\0\x07\x82\x84".into(), Http2, Request),
    ]
}

#[test]
fn kind_is_told_in_mid_life() {
    for (bytes, protocol, kind) in specimens() {
        let named = first(&bytes);
        assert_eq!((named.protocol, named.kind), (protocol, kind), "{}", bytes.escape_ascii());
        assert!(kind != Kind::Reply || named.name.is_none());
    }
}

#[test]
fn nothing_is_named_once_a_connection_is_encrypted() {
    let connection = &mut Connection::default();
    assert_eq!(next(connection, b"\0\0\0\x08\x04\xd2\x16\x2f").protocol, Protocol::Postgres);
    assert_eq!(next(connection, b"\x16\x03\x01\x02\x00").protocol, Protocol::Tls);
    let named = next(connection, &get("/"));
    assert_eq!((named.protocol, named.name), (Protocol::Tls, None));
}

#[test]
fn other_text_is_no_protocol() {
    for line in [
        "GET well soon\r\n",
        "get well\r\n",
        "set the table\r\n",
        "SELECT 1",
        "Query: hunter\n",
        "AUTH PLAIN aHVudGVy\r\n",
        "+OK POP3 ready\r\n",
        "OPTIONS sip:ann@example.test SIP/2.0\r\n",
        "SSH-2.0-OpenSSH_9.2\r\n",
        "{\"password\": \"hunter\"}\n",
        "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
        "\x01\0\0\0\0\0\0\0",
        "",
    ] {
        assert_eq!(first(line).protocol, Protocol::Unknown, "{line:?}");
    }
}

fn assert_is_fit(named: &Named) {
    let name = named.name.as_deref().unwrap_or_default();
    assert!(
        name.len() <= MAX_NAME && name.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "{name:?}"
    );
}

proptest! {
    #[test]
    fn random_bytes_and_prose_have_no_name(
        bytes in prop::collection::vec(any::<u8>(), 0..300),
        prose in "([A-Za-z][a-z]{0,8} ){1,30}\r\n",
    ) {
        prop_assert_eq!(first(&bytes).name, None);
        prop_assert_eq!(datagram(&bytes).name, None);
        prop_assert_eq!(first(prose).protocol, Protocol::Unknown);
    }

    #[test]
    fn damaged_messages_give_printable_names(
        damage in prop::collection::vec((0..64usize, any::<u8>()), 0..4),
        limit in 0..80usize,
    ) {
        for (mut bytes, ..) in specimens() {
            let connection = &mut Connection::default();
            next(connection, &bytes);
            for &(at, byte) in &damage {
                let at = at % bytes.len();
                bytes[at] = byte;
            }
            assert_is_fit(&cut(connection, &bytes, limit));
            assert_is_fit(&first(&bytes));
        }
    }

    #[test]
    fn any_sql_gives_a_printable_name(sql in r#"(FROM |WHERE |IN|VALUES|[ -~é\n]|[ '"`$\\()]){0,300}"#) {
        for bytes in [query(&format!("SELECT {sql}")), mysql(0, format!("\x03SELECT {sql}"))] {
            assert_is_fit(&cut(&mut Connection::default(), &bytes, 1024));
        }
    }

    /// The secret is made of `Z` and `9`, which nothing else here has.
    #[test]
    fn no_literal_leaks_wherever_the_head_ends(
        secret in r#"([Z9]{1,3}|[ '"`\\$,;()#\n]|--|/\*|\*/){1,12}"#,
        limit in 0..160usize,
    ) {
        let doubled = format!("'{}'", secret.replace('\'', "''"));
        let escaped = secret.replace('\\', r"\\").replace('\'', r"\'").replace('"', "\\\"");
        let select = |value: &str| format!("SELECT f({value}, -99.9) WHERE a = {value} OR b IN ({value})");
        let url: String = secret.bytes().map(|byte| format!("%{byte:02x}")).collect();
        for bytes in [
            query(&select(&doubled)),
            query(&select(&format!("E'{escaped}'"))),
            query(&select(&format!("'{escaped}'"))),
            query(&select(&format!("$q${secret}$q$"))),
            mysql(0, format!("\x03{}", select(&doubled))),
            mysql(0, format!("\x03{}", select(&format!("'{escaped}'")))),
            mysql(0, format!("\x03{}", select(&format!("\"{escaped}\"")))),
            resp(&["SET", &format!("order:9{secret}"), &secret]),
            resp(&["AUTH", &secret]),
            get(&format!("/a/Z9{url}/b?c=Z{url}")),
        ] {
            let name = text(cut(&mut Connection::default(), &bytes, limit));
            prop_assert!(!name.contains(['Z', '9']), "{name} from {}", bytes.escape_ascii());
        }
    }
}

fn mongodb(command: &str, collection: &str, rest: &[u8]) -> Vec<u8> {
    let header = [99, 7, 0, 2013, 0].map(u32::to_le_bytes).concat();
    let text = format!("\0....\x02{command}\0....{collection}\0");
    [&header, text.as_bytes(), rest].concat()
}

#[test]
fn mongodb_is_named_by_command_and_collection_and_its_monitor_asks_to_wait() {
    assert_eq!(text(first(mongodb("find", "users", b"\x03filter\0hunter"))), "MongoDB find users");
    assert_eq!(text(first(mongodb("createUser", "hunter", b""))), "MongoDB createUser");
    assert_eq!(first(mongodb("hello", "", b"\x12maxAwaitTimeMS\0")).kind, Kind::Waits);
}

#[test]
fn the_client_of_a_broker_goes_on_listening() {
    let messages: [&[u8]; 5] = [
        b"\x01\0\x01\0\0\0\x0d\0\x3c\0\x50\0\0\0\0\0\0\0\x01\0\xce",
        b"\xc0\0",
        b"\x81\x82maskhi",
        b"\0\0\0\x08\0\x01\0\x0b\0\0\0\x01",
        b"PONG\r\n",
    ];
    assert_eq!(messages.map(|message| first(message).kind), [Kind::Waits; 5]);
}

#[test]
fn only_headers_and_data_of_http2_are_requests() {
    let frames: [&[u8]; 2] =
        [b"\0\0\x02\x01\x05\0\0\0\x03\x82\x86", b"\0\0\x04\x08\0\0\0\0\0\0\0\x10\0"];
    assert_eq!(frames.map(|frame| first(frame).kind), [Kind::Request, Kind::OneWay]);
}
