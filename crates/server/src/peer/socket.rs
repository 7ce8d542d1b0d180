//! Asks Linux for the TCP socket that has two given addresses.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
/// Also finds the sockets that are bound to no interface.
const LOOPBACK_INTERFACE: u32 = 1;
/// `ESTABLISHED`, `FIN_WAIT1` and `FIN_WAIT2`: a client may have finished sending and still read.
const CONNECTED_STATES: [u8; 3] = [1, 4, 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Socket {
    pub(super) uid: u32,
    pub(super) inode: u64,
    /// It is connected, and has not been closed. A closed one may linger, with no inode and root as its user.
    pub(super) is_open: bool,
}

impl Socket {
    fn new(state: u8, uid: u32, inode: u64) -> Self {
        Self { uid, inode, is_open: inode != 0 && CONNECTED_STATES.contains(&state) }
    }
}

/// Some kernels lack `sock_diag`, and they answer as if there were no such socket. The tables are slow but always there.
pub(super) fn find(local: SocketAddr, remote: SocketAddr) -> io::Result<Option<Socket>> {
    ask_sock_diag(local, remote).map_or_else(|| search_tables(local, remote), |socket| Ok(Some(socket)))
}

/// The layouts are those of sock_diag(7) and `linux/inet_diag.h`.
fn ask_sock_diag(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().into(),
    };
    let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let request: [&[u8]; 12] = [
        // nlmsghdr: length, type, flags, sequence and sender.
        &72u32.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: no extensions, and every state.
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &[0xff; 4],
        // inet_diag_sockid, with no cookie.
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(local),
        &padded(remote),
        &LOOPBACK_INTERFACE.to_ne_bytes(),
        &[0xff; 8],
    ];
    let protocol = Some(netlink::SOCK_DIAG);
    let kernel = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol);
    let kernel = kernel.ok()?;
    // Once connected to the kernel, the socket takes messages from nobody else.
    rustix::net::connect(&kernel, &netlink::SocketAddrNetlink::new(0, 0)).ok()?;
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    let mut reply = [0; 88];
    let (length, _) = rustix::net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;
    // After the header comes inet_diag_msg, with the state at 17, the user at 80 and the inode at 84.
    let number = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
    let is_found = length == reply.len() && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    is_found.then(|| Socket::new(reply[17], number(80), number(84).into()))
}

fn search_tables(local: SocketAddr, remote: SocketAddr) -> io::Result<Option<Socket>> {
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let file = match File::open(table) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        for line in BufReader::new(file).lines() {
            if let Some((_, socket)) = parse_row(&line?).filter(|(addresses, _)| *addresses == (local, remote)) {
                return Ok(Some(socket));
            }
        }
    }
    Ok(None)
}

fn parse_row(line: &str) -> Option<((SocketAddr, SocketAddr), Socket)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
    let socket = Socket::new(u8::from_str_radix(state, 16).ok()?, uid.parse().ok()?, inode.parse().ok()?);
    Some(((parse_address(local)?, parse_address(remote)?), socket))
}

/// The address is printed as 32-bit words, each in the machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for at in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_client_is_found_in_every_family_until_it_closes() {
        for (bound, dialled) in [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")] {
            if dialled.contains(':') && TcpListener::bind("[::1]:0").is_err() {
                continue;
            }
            let listener = TcpListener::bind((bound, 0)).unwrap();
            let server = listener.local_addr().unwrap();
            let stream = TcpStream::connect((dialled, server.port())).unwrap();
            let (_accepted, client) = listener.accept().unwrap();
            let (uid, inode) = (rustix::process::geteuid().as_raw(), rustix::fs::fstat(&stream).unwrap().st_ino);
            let expected = Some(Socket { uid, inode, is_open: true });
            assert_eq!(find(client, server).unwrap(), expected, "{dialled}");
            assert_eq!(search_tables(client, server).unwrap(), expected, "{dialled}");
            drop(stream);
            assert!(find(client, server).unwrap().is_none_or(|socket| !socket.is_open), "{dialled}");
        }
    }
}
