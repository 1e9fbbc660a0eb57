//! Gets debug files by build id from the servers in `DEBUGINFOD_URLS`, through the cache that
//! other debuginfod clients use.
//!
//! `curl` does the transfer, so the machine's certificates and proxy settings apply. A transfer is
//! bounded in time and size. Only a 404 says that a server lacks a file: any other failure is reported,
//! and a server that cannot be reached or keeps failing is not asked again.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::elf::Elf;
use super::reach::open_regular;
use crate::stack::frame::Name;

const DEFAULT_TIMEOUT_SECONDS: u64 = 5;
const DEFAULT_MAX_SECONDS: u64 = 60;
const DEFAULT_MAX_SIZE: u64 = 512 << 20;
/// After so many files in a row that it gave an error for, a server is not asked again.
const MAX_HTTP_ERRORS: u32 = 3;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(200);
const CURL_HTTP_ERROR: i32 = 22;
const CURL_NO_SUCH_FILE: i32 = 37;
const CURL_TOO_LARGE: i32 = 63;

pub struct Debuginfod {
    servers: Vec<Server>,
    cache: Option<PathBuf>,
    /// How long a server may be silent.
    timeout_seconds: u64,
    max_seconds: u64,
    max_size: u64,
    notices: Vec<String>,
}

struct Server {
    url: String,
    /// In a row.
    http_errors: u32,
    is_given_up: bool,
}

impl Server {
    fn new(url: &str) -> Self {
        Self { url: url.trim_end_matches('/').to_owned(), http_errors: 0, is_given_up: false }
    }

    /// The URL without a user and password.
    fn name(&self) -> String {
        match self.url.split_once("://").zip(self.url.rsplit_once('@')) {
            Some(((scheme, _), (_, rest))) => format!("{scheme}://{rest}"),
            None => self.url.clone(),
        }
    }
}

enum Answer {
    HttpError(u16),
    File,
    NotFound,
    TooLarge,
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        Self::from_variables(|name| std::env::var_os(name).filter(|_| !cfg!(fuzzing)))
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Option<Self> {
        let urls = variable("DEBUGINFOD_URLS")?.into_string().ok()?;
        // Words such as `ima:enforcing` are policies, not servers.
        let urls = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> = urls.map(Server::new).collect();
        let number = |name| variable(name)?.to_str()?.parse().ok().filter(|&number| number > 0);
        let path = |name| variable(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = path("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")))?;
            Some(caches.join("debuginfod_client"))
        });
        (!servers.is_empty()).then(|| Self {
            servers,
            cache,
            timeout_seconds: number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            max_seconds: number("DEBUGINFOD_MAXTIME").unwrap_or(DEFAULT_MAX_SECONDS),
            max_size: number("DEBUGINFOD_MAXSIZE").unwrap_or(DEFAULT_MAX_SIZE),
            notices: Vec::new(),
        })
    }

    pub(in crate::stack) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    pub(in crate::stack) fn debug_file(&mut self, id: &[u8]) -> Option<Elf> {
        let name = hex::encode(id);
        let checked = |file| Elf::parse(file).filter(|elf| elf.has_build_id(id));
        let entry = self.cache.as_ref().map(|cache| cache.join(&name).join("debuginfo"));
        if let Some(cached) = entry.as_ref().and_then(|entry| checked(open_regular(entry).ok()?)) {
            return Some(cached);
        }
        for index in 0..self.servers.len() {
            if self.servers[index].is_given_up {
                continue;
            }
            let fetched =
                self.fetch(&format!("{}/buildid/{name}/debuginfo", self.servers[index].url));
            let server = &mut self.servers[index];
            let earlier_errors = std::mem::take(&mut server.http_errors);
            let problem = match fetched {
                Ok((Answer::HttpError(status), _)) => {
                    server.http_errors = earlier_errors + 1;
                    server.is_given_up = server.http_errors == MAX_HTTP_ERRORS;
                    let remedy = match status {
                        401 | 403 | 407 => "check the credentials for it, or for the proxy",
                        _ => "a later run may get the file",
                    };
                    format!("HTTP status {status} for build id {name}; {remedy}")
                }
                Ok((Answer::NotFound, _)) => continue,
                Ok((Answer::File, file)) => match file.reopen().ok().and_then(checked) {
                    Some(elf) => {
                        // Without the cache, the next run only has to fetch it again.
                        let _ =
                            entry.filter(|entry| is_ours(entry)).map(|entry| keep(file, &entry));
                        return Some(elf);
                    }
                    None => format!("it sent something else for build id {name}"),
                },
                Ok((Answer::TooLarge, _)) => format!(
                    "the file for build id {name} is over {} bytes; raise DEBUGINFOD_MAXSIZE",
                    self.max_size
                ),
                Err(error) => {
                    server.is_given_up = true;
                    format!("{error:#}")
                }
            };
            let sequel = if server.is_given_up { "; it will not be asked again" } else { "" };
            self.notices.push(format!("debuginfod server {}: {problem}{sequel}", server.name()));
        }
        None
    }

    /// A server that is overloaded or restarting gets a second chance.
    fn fetch(&self, url: &str) -> Result<(Answer, NamedTempFile)> {
        let attempt = || {
            let mut file = scratch_file(self.cache.as_deref())?;
            Ok((self.download(url, file.as_file_mut())?, file))
        };
        let first = attempt();
        if !matches!(first, Ok((Answer::HttpError(408 | 429 | 500..), _))) {
            return first;
        }
        std::thread::sleep(PAUSE_BEFORE_RETRY);
        attempt()
    }

    fn download(&self, url: &str, file: &mut File) -> Result<Answer> {
        let timeout = self.timeout_seconds.to_string();
        let mut curl = Command::new("curl")
            .args(["--disable", "--silent", "--show-error", "--fail", "--globoff", "--location"])
            .args(["--proto", "=http,https,file", "--proto-redir", "=http,https"])
            .args(["--connect-timeout", &timeout, "--speed-time", &timeout, "--speed-limit", "1"])
            .args(["--write-out", "%{stderr}\n%{http_code}"])
            .args(["--max-time", &self.max_seconds.to_string()])
            .args(["--max-filesize", &self.max_size.to_string(), "--url", url])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run curl")?;
        // curl's own limit holds only if the server states a length. Closing the pipe ends it.
        let body = curl.stdout.take().context("curl has no output")?;
        let copied = io::copy(&mut body.take(self.max_size.saturating_add(1)), file);
        let output = curl.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let (complaint, status) = said.rsplit_once('\n').unwrap_or((&said, ""));
        let is_absent = |path| matches!(Path::new(path).try_exists(), Ok(false));
        match (copied.context("cannot save the file")?, output.status.code()) {
            (size, code) if size > self.max_size || code == Some(CURL_TOO_LARGE) => {
                Ok(Answer::TooLarge)
            }
            (_, Some(0)) => Ok(Answer::File),
            (_, Some(CURL_HTTP_ERROR)) if let Ok(status) = status.parse() => {
                Ok(if status == 404 { Answer::NotFound } else { Answer::HttpError(status) })
            }
            (_, Some(CURL_NO_SUCH_FILE)) if url.strip_prefix("file://").is_some_and(is_absent) => {
                Ok(Answer::NotFound)
            }
            _ => bail!("{}", Name::new(complaint.trim())),
        }
    }
}

fn scratch_file(cache: Option<&Path>) -> Result<NamedTempFile> {
    let in_cache = cache.filter(|cache| is_ours(cache)).and_then(|cache| {
        fs::create_dir_all(cache).ok()?;
        NamedTempFile::new_in(cache).ok()
    });
    in_cache.map_or_else(NamedTempFile::new, Ok).context("cannot create a temporary file")
}

fn keep(file: NamedTempFile, entry: &Path) -> io::Result<File> {
    entry.parent().map(fs::create_dir_all).transpose()?;
    Ok(file.persist(entry)?)
}

/// Under `sudo -E` the cache is another user's, and root must not leave files in it.
fn is_ours(path: &Path) -> bool {
    let nearest = path.ancestors().find_map(|path| path.symlink_metadata().ok());
    nearest.is_some_and(|status| status.uid() == rustix::process::geteuid().as_raw())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::thread;

    use super::*;

    /// A server, and a client of it.
    fn mock(
        cache: &Path,
        setting: (&str, &str),
        mut answer: impl FnMut(&str, TcpStream) + Send + 'static,
    ) -> Debuginfod {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://ann:hunter@{}/", listener.local_addr().unwrap());
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                answer(&request[0], stream);
            }
        });
        let variables = [
            setting,
            ("DEBUGINFOD_URLS", &url),
            ("XDG_CACHE_HOME", cache.to_str().unwrap()),
            ("DEBUGINFOD_TIMEOUT", "60"),
        ];
        let find = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.into());
        Debuginfod::from_variables(find).unwrap()
    }

    fn program() -> (Vec<u8>, Vec<u8>) {
        let bytes = fs::read("/bin/sh").unwrap();
        (Elf::from_bytes(bytes.clone()).unwrap().build_id.unwrap(), bytes)
    }

    fn send(mut stream: TcpStream, body: &[u8]) {
        // The client hangs up on a body that is too large.
        let _ = stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", body].concat());
    }

    #[test]
    fn a_file_is_fetched_once_into_the_usual_cache() {
        let (cache, (id, bytes)) = (tempfile::tempdir().unwrap(), program());
        let expected = format!("GET /buildid/{}/debuginfo HTTP/1.1", hex::encode(&id));
        let mut once = Some(bytes);
        let mut client = mock(cache.path(), ("", ""), move |request, stream| {
            assert_eq!(request, expected);
            send(stream, &once.take().unwrap());
        });
        assert!(client.debug_file(&id).is_some() && client.debug_file(&id).is_some());
        assert!(
            cache.path().join(format!("debuginfod_client/{}/debuginfo", hex::encode(&id))).exists()
        );
        assert_eq!(client.take_notices(), [""; 0]);
    }

    #[test]
    fn a_file_that_is_wrong_or_too_large_is_not_kept() {
        let (id, bytes) = program();
        let cases = [
            (vec![7; 20], ("", ""), "something else"),
            (id, ("DEBUGINFOD_MAXSIZE", "1000"), "over 1000 bytes"),
        ];
        for (id, setting, notice) in cases {
            let (cache, bytes) = (tempfile::tempdir().unwrap(), bytes.clone());
            let mut client = mock(cache.path(), setting, move |_, stream| send(stream, &bytes));
            assert!(client.debug_file(&id).is_none());
            assert!(client.take_notices()[0].contains(notice));
            assert_eq!(cache.path().join("debuginfod_client").read_dir().unwrap().count(), 0);
        }
    }

    /// A client of a server that answers with these statuses in turn, and then with the file.
    fn client_after(cache: &Path, statuses: &'static [u16]) -> Debuginfod {
        let mut statuses = statuses.iter();
        mock(cache, ("", ""), move |_, mut stream| match statuses.next() {
            Some(status) => write!(stream, "HTTP/1.0 {status} No\r\n\r\n").unwrap(),
            None => send(stream, &program().1),
        })
    }

    #[test]
    fn only_a_404_means_that_there_is_no_such_file() {
        let id = program().0;
        for statuses in [&[404][..], &[401], &[403], &[429, 429], &[500, 500], &[503, 503]] {
            let cache = tempfile::tempdir().unwrap();
            let mut client = client_after(cache.path(), statuses);
            assert!(client.debug_file(&id).is_none());
            let said = client.take_notices().concat();
            assert_eq!(said.is_empty(), statuses == [404], "{said}");
            assert!(said.is_empty() || said.contains(&format!("HTTP status {}", statuses[0])));
            assert!(!said.contains("hunter"), "{said}");
            assert!(client.debug_file(&id).is_some(), "the failure was remembered");
        }
    }

    #[test]
    fn a_passing_error_costs_nothing_and_a_lasting_one_the_server() {
        let (cache, id) = (tempfile::tempdir().unwrap(), program().0);
        let mut client = client_after(cache.path(), &[403; 3]);
        assert!((0..5).all(|_| client.debug_file(&id).is_none()));
        let notices = client.take_notices();
        assert!(matches!(&notices[..], [_, _, last] if last.contains("not be asked again")));
        let mut client = client_after(cache.path(), &[503]);
        assert!(client.debug_file(&id).is_some());
        assert_eq!(client.take_notices(), [""; 0]);
    }

    #[test]
    fn a_silent_server_is_given_up_for_good() {
        let cache = tempfile::tempdir().unwrap();
        let mut client = mock(cache.path(), ("DEBUGINFOD_TIMEOUT", "1"), |_, mut stream| {
            let _ = stream.read(&mut [0]);
        });
        assert!(client.debug_file(&[1; 20]).is_none() && client.debug_file(&[2; 20]).is_none());
        let notices = client.take_notices();
        assert!(matches!(&notices[..], [one] if one.contains("not be asked again")), "{notices:?}");
    }
}
