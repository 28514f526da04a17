//! The real `traefik`, run as a cluster's Deployment would run it, but on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use serde_json::json;

use crate::{Json, Kubectl, Process, Scratch, isolated, wait_for};

/// The address that each connection's PROXY header gives as the client's.
pub const CLIENT: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 7);

pub struct Traefik {
    process: Process,
    http: SocketAddr,
    https: SocketAddr,
    _home: Scratch,
}

impl Traefik {
    /// Loopback is trusted, as the load balancer's subnets are.
    pub fn behind_the_load_balancer(admin: &Kubectl) -> Self {
        Self::start(admin, ",127.0.0.1/32")
    }

    /// Only the addresses that it listens on differ from the Deployment's.
    pub fn as_a_pod_meets_it(admin: &Kubectl) -> Self {
        Self::start(admin, "")
    }

    fn start(admin: &Kubectl, also_trusted: &str) -> Self {
        let deployment = admin.get("deployment traefik -n eks-broker-ingress");
        let pod = &deployment["spec"]["template"]["spec"];
        let account = pod["serviceAccountName"].text();
        let token = admin.run(&format!("create token {account} -n eks-broker-ingress"));
        let mut kubeconfig = admin.run("config view --raw -o json").succeeds().json();
        kubeconfig["users"][0]["user"] = json!({"token": token.succeeds().stdout.trim()});
        let home = Scratch::new("traefik");
        fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();

        let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [http, https, ping] = free.map(|listener| listener.local_addr().unwrap());
        let arguments = pod["containers"].only()["args"].texts();
        // Or it would call its makers, and tests send nothing off loopback.
        assert!(arguments.contains(&"--global.checkNewVersion=false"));
        assert!(arguments.contains(&"--global.sendAnonymousUsage=false"));
        let middlewares = admin.get("configmap middlewares -n eks-broker-ingress");
        fs::create_dir(home.join("middlewares")).unwrap();
        for (name, text) in middlewares["data"].as_object().unwrap() {
            fs::write(home.join("middlewares").join(name), text.text()).unwrap();
        }
        let arguments =
            arguments.into_iter().map(|argument| match argument.split_once(".address=") {
                Some((entry, ":8000")) => format!("{entry}.address={http}"),
                Some((entry, ":8443")) => format!("{entry}.address={https}"),
                Some((entry, _)) => format!("{entry}.address={ping}"),
                None if argument.contains(".trustedIPs=") => {
                    format!("{argument}{also_trusted}")
                }
                // The ConfigMap's mount is in its working directory here.
                None => argument.replace(".directory=/", ".directory=./"),
            });
        let mut command = isolated("traefik");
        command.args(arguments).current_dir(home.path());
        command.env("KUBECONFIG", home.join("kubeconfig"));
        let mut process = Process::spawn(&mut command, home.join("log"));
        process.wait_until("Traefik to listen", |_| TcpStream::connect(https).ok());
        Self { process, http: relay(http), https: relay(https), _home: home }
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The status of `https://<host>/`.
    #[track_caller]
    pub fn status(&self, host: &str) -> u16 {
        let reply = self.request(Method::GET, "https", host, "/").send();
        reply.unwrap().status().as_u16()
    }

    /// The body of the first success at `https://<host>/`.
    #[track_caller]
    pub fn wait_until_it_serves(&self, host: &str) -> String {
        wait_for(host, || {
            let reply = self.request(Method::GET, "https", host, "/").send();
            let body = reply.and_then(|reply| reply.error_for_status()?.text());
            body.map_err(|error| error.to_string())
        })
    }

    /// Like the load balancer, it does not check Traefik's certificate.
    pub fn request(&self, method: Method, scheme: &str, host: &str, path: &str) -> RequestBuilder {
        let relay = if scheme == "http" { self.http } else { self.https };
        let client = Client::builder().no_proxy().redirect(Policy::none());
        let client = client.tls_danger_accept_invalid_certs(true).build();
        let url = format!("{scheme}://{relay}{path}");
        client.unwrap().request(method, url).header("host", host)
    }
}

/// Starts a server that answers with its address, the request's head in lower case, and the size
/// of the request's body.
pub fn echo(address: Ipv4Addr) -> SocketAddr {
    assert!(address.is_loopback());
    let listener = TcpListener::bind((address, 0)).unwrap();
    let bound = listener.local_addr().unwrap();
    let answer = move |mut stream: &TcpStream| -> io::Result<()> {
        let mut request = BufReader::new(stream);
        let mut head = String::new();
        while request.read_line(&mut head)? > "\r\n".len() {}
        let head = head.to_lowercase();
        let length = head.lines().find_map(|l| l.strip_prefix("content-length: "));
        let length = length.map_or(0, |text| text.parse().unwrap());
        let size = io::copy(&mut request.take(length), &mut io::sink())?;
        let reply = format!("HTTP/1.0 200 OK\r\n\r\n{address} {head}{size} bytes");
        stream.write_all(reply.as_bytes())
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(&stream));
        }
    });
    bound
}

/// Passes connections on to `target` behind a PROXY v2 header, as the load balancer does.
fn relay(target: SocketAddr) -> SocketAddr {
    let header = [
        &b"\r\n\r\n\0\r\nQUIT\n"[..],
        // A proxied connection, TCP over IPv4, and 12 bytes of addresses and ports.
        &[0x21, 0x11, 0, 12],
        &CLIENT.octets(),
        &Ipv4Addr::LOCALHOST.octets(),
        &50_000_u16.to_be_bytes(),
        &443_u16.to_be_bytes(),
    ]
    .concat();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let pipe = |mut from: TcpStream, mut to: TcpStream| {
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)))
    };
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, _) = listener.accept()?;
            let mut server = TcpStream::connect(target)?;
            server.write_all(&header)?;
            pipe(client.try_clone()?, server.try_clone()?);
            pipe(server, client);
        }
    });
    address
}
