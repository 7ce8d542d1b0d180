//! Tells the addresses of the public internet from all others. Knows nothing of DNS or sockets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The special-purpose blocks of IPv4, as a first address and a prefix length.
const RESERVED_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's host agent: public by its number, but reachable only from inside a machine.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let lies_in =
        |&(first, prefix): &([u8; 4], u32)| (address.to_bits() ^ u32::from_be_bytes(first)).leading_zeros() >= prefix;
    !RESERVED_V4.iter().any(lies_in)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4((u32::from(high) << 16 | u32::from(low)).into())
        }
        // Protocols such as Teredo, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;
    use crate::webfetch::target::Target;

    /// Only parses: nothing here is looked up or connected to.
    fn check(hosts: &str, expected: bool) {
        for host in hosts.split_whitespace() {
            let address = Target::parse(&format!("http://{host}/")).ok().and_then(|target| target.literal());
            assert_eq!(address.map(is_public), Some(expected), "{host}");
        }
    }

    #[test]
    fn reserved_blocks_are_private_to_their_edges() {
        check("0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1", false);
        check("127.255.255.255 168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255", false);
        check("192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255", false);
        check("198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255", false);
        check("[::] [::1] [fc00::] [fdff::1] [fe80::1] [fec0::1] [ff02::1] [100::1] [2001::1] [2001:db8::1]", false);
        check("[3fff::1] [64:ff9b:1::1] [1fff::1] [4000::1]", false);
    }

    #[test]
    fn their_neighbours_are_public() {
        check("1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0", true);
        check("169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0", true);
        check("198.17.255.255 198.20.0.0 223.255.255.255 [2001:200::1] [2001:db9::1] [2a00::1]", true);
    }

    #[test]
    fn an_ipv4_address_inside_ipv6_is_judged_as_itself() {
        check("[::ffff:127.0.0.1] [::ffff:a00:1] [::127.0.0.1] [::ffff:0:10.0.0.1]", false);
        check("[64:ff9b::169.254.0.1] [2002:c0a8:1::]", false);
        check("[::ffff:11.0.0.1] [64:ff9b::11.0.0.1] [2002:b00:1::]", true);
    }

    #[test]
    fn the_spelling_makes_no_difference() {
        check("2130706433 0x7f000001 0177.0.0.1 0x7F.1 127.1 0 127.0.0.1. %31%32%37.0.0.1 １２７。0。0。1", false);
        check("012.0.0.1 [0:0:0:0:0:0:0:1] [0::FFFF:7F00:1]", false);
        check("184549377 0xb.1 0127.0.0.1", true);
    }
}
