//! Zones signed in memory, and a resolver on loopback that serves them.

use std::{
    collections::HashMap,
    net::SocketAddr,
    ops::Range,
    sync::{Arc, Mutex},
};

use hickory_proto::{
    dnssec::{
        Algorithm, DigestType, SigningKey, TBS, Verifier,
        crypto::{EcdsaSigningKey, Ed25519SigningKey, signing_key_from_der},
        rdata::{DNSKEY, DS, NSEC, RRSIG, SigInput},
    },
    op::{Message, ResponseCode},
    rr::{
        DNSClass, Name, RData, Record, RecordData, RecordType, SerialNumber,
        rdata::{A, CNAME, SOA},
    },
};
use itertools::Itertools;
use jiff::Timestamp;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UdpSocket},
};

use crate::{BreakKind, Chain, Validator, anchor::Anchors, resolvers::Resolvers};

pub const PARENT: &str = "example.";
pub const TEAM: &str = "team.example.";
pub const WWW: &str = "www.team.example.";

pub fn name(text: &str) -> Name {
    Name::from_ascii(text).unwrap()
}

pub fn address(last: u8) -> RData {
    A::new(192, 0, 2, last).into_rdata()
}

pub fn alias(target: &str) -> RData {
    CNAME(name(target)).into_rdata()
}

pub fn nsec(next: &str, types: &[RecordType]) -> RData {
    NSEC::new(name(next), types.iter().copied()).into_rdata()
}

pub fn soa() -> RData {
    SOA::new(name("NS.example."), name("admin.example."), 1, 2, 3, 4, 5).into_rdata()
}

pub fn unsigned(owner: &str, data: &[RData]) -> Vec<Record> {
    let record = |data: &RData| Record::from_rdata(name(owner), 300, data.clone());
    data.iter().map(record).collect()
}

#[track_caller]
pub fn assert_secure(chain: &Chain) {
    assert!(chain.is_secure(), "{chain}");
}

#[track_caller]
pub fn assert_broken(chain: &Chain, zone: &str, kind: BreakKind) {
    let found = chain.broken.as_ref().map(|b| (b.zone.as_str(), b.kind));
    assert_eq!(found, Some((zone, kind)), "{chain}");
}

#[derive(Clone)]
pub struct Key {
    pub zone: Name,
    pub public: DNSKEY,
    /// When its signatures hold, in hours from now.
    pub hours: Range<i64>,
    secret: Arc<dyn SigningKey>,
}

impl Key {
    pub fn new(zone: &str) -> Self {
        Self::of(zone, Algorithm::ECDSAP256SHA256)
    }

    pub fn of(zone: &str, algorithm: Algorithm) -> Self {
        let der = match algorithm {
            Algorithm::ED25519 => Ed25519SigningKey::generate_pkcs8().unwrap(),
            Algorithm::RSASHA256 | Algorithm::RSASHA512 => {
                let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
                pair.serialize_der().into()
            }
            _ => EcdsaSigningKey::generate_pkcs8(algorithm).unwrap(),
        };
        let secret = signing_key_from_der(&der.into(), algorithm).unwrap();
        Self {
            zone: name(zone),
            public: DNSKEY::from_key(&secret.to_public_key().unwrap()),
            hours: -1..1,
            secret: secret.into(),
        }
    }

    pub fn dnskey(&self) -> RData {
        self.public.clone().into_rdata()
    }

    pub fn ds(&self, digest_type: DigestType) -> RData {
        let digest = self.public.to_digest(&self.zone, digest_type).unwrap();
        let tag = self.public.calculate_key_tag().unwrap();
        DS::new(tag, self.public.algorithm(), digest_type, digest.as_ref().to_vec()).into_rdata()
    }

    /// The records, then their signature.
    pub fn sign(&self, owner: &str, data: &[RData]) -> Vec<Record> {
        let mut records = unsigned(owner, data);
        let time = |hours| SerialNumber::new((Timestamp::now().as_second() + hours * 3600) as u32);
        let input = SigInput {
            type_covered: data[0].record_type(),
            algorithm: self.public.algorithm(),
            num_labels: name(owner).num_labels(),
            original_ttl: 3600,
            sig_inception: time(self.hours.start),
            sig_expiration: time(self.hours.end),
            key_tag: self.public.calculate_key_tag().unwrap(),
            signer_name: self.zone.clone(),
        };
        let signed = TBS::from_input(&name(owner), DNSClass::IN, &input, records.iter()).unwrap();
        let signature = RRSIG::from_sig(input, self.secret.sign(&signed).unwrap());
        records.extend(unsigned(owner, &[signature.into_rdata()]));
        records
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    pub answers: Vec<Record>,
    pub authorities: Vec<Record>,
    pub code: ResponseCode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Udp,
    Tcp,
}

/// Changes a reply on its way out.
pub type Quirk = fn(&mut Message, Via);

/// The root, `example` and `team.example`, all sound until a test changes them.
pub struct World {
    pub root: Key,
    pub parent: Key,
    pub team: Key,
    pub asked: Arc<Mutex<Vec<Name>>>,
    replies: HashMap<(Name, RecordType), Reply>,
}

impl World {
    pub fn new() -> Self {
        let root = Key::new(".");
        let parent = Key::new(PARENT);
        let team = Key::new(TEAM);
        let mut world = Self {
            root: root.clone(),
            parent: parent.clone(),
            team: team.clone(),
            asked: Arc::default(),
            replies: HashMap::new(),
        };
        world.put(root.sign(".", &[root.dnskey()]));
        world.delegate(&root, &parent);
        world.delegate(&parent, &team);
        world.put(team.sign(WWW, &[address(1)]));
        world
    }

    pub fn delegate(&mut self, parent: &Key, child: &Key) {
        let zone = child.zone.to_ascii();
        self.put(parent.sign(&zone, &[child.ds(DigestType::SHA256)]));
        self.put(child.sign(&zone, &[child.dnskey()]));
        self.put(child.sign(&zone, &[soa()]));
    }

    /// Answers the question for the first record's name and type.
    pub fn put(&mut self, answers: Vec<Record>) {
        let owner = answers[0].name.to_ascii();
        let record_type = answers[0].record_type();
        self.reply(&owner, record_type).answers = answers;
    }

    pub fn reply(&mut self, owner: &str, record_type: RecordType) -> &mut Reply {
        self.replies.entry((name(owner), record_type)).or_default()
    }

    pub fn deny(&mut self, owner: &str, record_type: RecordType, proof: Vec<Record>) {
        let reply = self.reply(owner, record_type);
        reply.answers.clear();
        reply.authorities = proof;
    }

    pub async fn validator(&self) -> Validator {
        self.validator_at(&[self.serve(|_, _| ()).await])
    }

    pub fn validator_at(&self, resolvers: &[SocketAddr]) -> Validator {
        Validator {
            resolvers: Resolvers::parse(&resolvers.iter().join(",")).unwrap(),
            anchors: Anchors::parse(&format!(". DNSKEY {}", self.root.public)).unwrap(),
        }
    }

    pub async fn check_team(&self) -> Chain {
        self.validator().await.check_zone(TEAM).await
    }

    /// Every reply has the AD bit set, however false that is.
    pub async fn serve(&self, quirk: Quirk) -> SocketAddr {
        let (udp, tcp) = loop {
            let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
            if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
                break (udp, tcp);
            }
        };
        let address = tcp.local_addr().unwrap();
        let replies = self.replies.clone();
        let asked = self.asked.clone();
        let answer = move |request: &[u8], via| {
            let mut message = Message::from_vec(request).unwrap().into_response();
            assert!(message.metadata.checking_disabled && message.metadata.recursion_desired);
            assert!(message.edns.as_ref().unwrap().flags().dnssec_ok);
            let query = message.queries[0].clone();
            asked.lock().unwrap().push(query.name.clone());
            let find = |record_type| replies.get(&(query.name.clone(), record_type));
            let reply = find(query.query_type).or(find(RecordType::CNAME));
            let reply = reply.cloned().unwrap_or_default();
            message.answers = reply.answers;
            message.authorities = reply.authorities;
            message.metadata.response_code = reply.code;
            message.metadata.authentic_data = true;
            message.metadata.recursion_available = true;
            quirk(&mut message, via);
            message.to_vec().unwrap()
        };
        tokio::spawn(async move {
            let mut buffer = [0; 512];
            loop {
                tokio::select! {
                    Ok((length, peer)) = udp.recv_from(&mut buffer) => {
                        udp.send_to(&answer(&buffer[..length], Via::Udp), peer).await.unwrap();
                    }
                    Ok((mut stream, _)) = tcp.accept() => {
                        let mut request = vec![0; stream.read_u16().await.unwrap().into()];
                        stream.read_exact(&mut request).await.unwrap();
                        let reply = answer(&request, Via::Tcp);
                        stream.write_u16(reply.len() as u16).await.unwrap();
                        stream.write_all(&reply).await.unwrap();
                    }
                }
            }
        });
        address
    }
}
