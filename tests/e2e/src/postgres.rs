//! A real PostgreSQL on loopback that accepts only TLS and a password.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{isolated, run};

const PASSWORD: &str = "marker-database-password-7c41e0";
const NOBODY: u32 = 65534;
const START_LIMIT: Duration = Duration::from_secs(120);

const CONFIGURATION: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
ssl = on
ssl_cert_file = '../server.crt'
ssl_key_file = '../server.key'
shared_buffers = 16MB
fsync = off
jit = off
";

/// Stops when dropped.
pub struct Postgres {
    server: Option<Child>,
    port: u16,
    dir: TempDir,
}

impl Postgres {
    /// Uses the `postgres` on `PATH`, which `ci/tools` provides.
    pub fn start() -> Self {
        let dir = TempDir::with_prefix("eks-e2e-postgres-").unwrap();
        let mut postgres = Self { server: None, port: 0, dir };
        postgres.initialise();
        // Another test may take a port between our finding it free and the server's binding it.
        let started = (0..5).any(|_| {
            postgres.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            postgres.launch()
        });
        assert!(started, "PostgreSQL did not start:\n{}", postgres.log());
        postgres
    }

    /// Verifies the server's certificate and name.
    pub fn url(&self) -> String {
        format!(
            "{}?sslmode=verify-full&sslrootcert={}",
            self.bare_url(),
            self.certificate().display()
        )
    }

    /// With no TLS settings, as cloud.gov gives it.
    pub fn bare_url(&self) -> String {
        format!("postgres://broker:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn password(&self) -> &'static str {
        PASSWORD
    }

    /// The server's own, self-signed.
    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("server.crt")
    }

    /// Everything that the database holds, as SQL.
    pub fn dump(&self) -> String {
        run(self.command("pg_dump").arg(self.url())).succeeds().stdout
    }

    /// Runs a file of SQL, such as a dump.
    pub fn load(&self, file: &Path) {
        let mut psql = crate::isolated("psql");
        let psql = psql.args(["-Xq", "--set=ON_ERROR_STOP=1", &self.url(), "--file"]);
        crate::run(psql.arg(file)).succeeds();
    }

    /// The rows of a query's answer, one a line.
    pub fn query(&self, sql: &str) -> String {
        let mut psql = crate::isolated("psql");
        crate::run(psql.args(["-XAtc", sql, &self.url()])).succeeds().stdout
    }

    /// Ends every connection and refuses new ones.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::INT).unwrap();
            server.wait().unwrap();
        }
    }

    /// Starts again after [`stop`](Self::stop), with the same data and port.
    pub fn resume(&mut self) {
        assert!(self.launch(), "PostgreSQL did not start again:\n{}", self.log());
    }

    fn initialise(&self) {
        let dir = self.dir.path();
        let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate = tls.cert.pem();
        let key = tls.signing_key.serialize_pem();
        hand_over(dir);
        for (name, text) in
            [("server.crt", &*certificate), ("server.key", &key), ("password", PASSWORD)]
        {
            fs::write(dir.join(name), text).unwrap();
            fs::set_permissions(dir.join(name), Permissions::from_mode(0o600)).unwrap();
            hand_over(&dir.join(name));
        }
        run(self.command("initdb").args([
            "--pgdata=data",
            "--username=broker",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]))
        .succeeds();
        fs::write(dir.join("data/postgresql.auto.conf"), CONFIGURATION).unwrap();
        fs::write(dir.join("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 scram-sha-256\n")
            .unwrap();
    }

    /// False if the server ended instead of becoming ready.
    fn launch(&mut self) -> bool {
        let log = File::create(self.dir.path().join("log")).unwrap();
        let mut command = self.command("postgres");
        command
            .args(["-D", "data", "-p", &self.port.to_string()])
            .stdout(Stdio::null())
            .stderr(log);
        self.server = Some(command.spawn().unwrap());
        let deadline = Instant::now() + START_LIMIT;
        while !self.log().contains("ready to accept connections") {
            if self.server.take_if(|server| server.try_wait().unwrap().is_some()).is_some() {
                return false;
            }
            assert!(Instant::now() < deadline, "PostgreSQL is not ready:\n{}", self.log());
            thread::sleep(Duration::from_millis(50));
        }
        true
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    /// PostgreSQL refuses to run as root, and `ci/tools` installs it in a home that only root
    /// can enter. So for root it runs as `nobody`, keeping the one capability that opens files.
    fn command(&self, program: &str) -> Command {
        let mut command = isolated(program);
        if geteuid().is_root() {
            command = isolated("setpriv");
            command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]).args([
                "--clear-groups",
                "--securebits=+no_setuid_fixup",
                "--inh-caps=+dac_override",
                "--ambient-caps=+dac_override",
                program,
            ]);
        }
        command.current_dir(self.dir.path());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn hand_over(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
