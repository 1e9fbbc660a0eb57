//! As much of an HTTP client as the tests' servers need.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// One connection, which is kept alive.
pub struct Client(BufReader<Box<dyn Stream>>);

impl Client {
    /// `address` is a host with its port, or the path of a unix socket.
    pub fn to(address: &str) -> Self {
        Self(BufReader::new(match address.starts_with('/') {
            true => Box::new(UnixStream::connect(address).expect("a connection")),
            false => Box::new(TcpStream::connect(address).expect("a connection")),
        }))
    }

    pub fn get(&mut self, path: &str) {
        self.ask(path);
        self.wait();
    }

    pub fn ask(&mut self, path: &str) {
        let request = format!("GET {path} HTTP/1.1\r\nHost: test\r\nCookie: hunter2\r\n\r\n");
        self.0.get_mut().write_all(request.as_bytes()).expect("a request");
    }

    /// Reads a reply, which has no body.
    pub fn wait(&mut self) {
        let mut lines = self.0.by_ref().lines().map(|line| line.expect("a reply"));
        assert_eq!(lines.next().as_deref(), Some("HTTP/1.1 200 OK"));
        assert!(lines.any(|line| line.is_empty()), "the reply is cut short");
    }
}
