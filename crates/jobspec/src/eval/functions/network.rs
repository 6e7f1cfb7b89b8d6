//! Addresses and subnets within a prefix.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Answer, Args, Function, MANY, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("cidrhost", 2..=2, host),
    ("cidrnetmask", 1..=1, |args| Ok(prefix(args)?.netmask().to_string().into())),
    ("cidrsubnet", 3..=3, subnet),
    ("cidrsubnets", 1..=MANY, subnets),
];

fn prefix(args: &Args) -> Answer<IpNet> {
    args.read(0, |value| {
        // `IpNet` alone would take `010`, which some read as octal.
        let prefix = value.to_text()?.split_once('/').and_then(|(address, length)| {
            IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
        });
        Ok(prefix.ok_or_else(|| value.mismatch("a prefix such as \"10.0.0.0/16\""))?.trunc())
    })
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The address that is `offset` into the prefix, if it reaches that far.
fn nth(prefix: IpNet, offset: u128) -> Option<IpAddr> {
    let address = bits(prefix.network()) | offset;
    (offset <= bits(prefix.hostmask())).then(|| match prefix {
        IpNet::V4(_) => Ipv4Addr::from_bits(address as u32).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(address).into(),
    })
}

/// A negative number counts from the end.
fn host(args: &Args) -> Answer {
    let (prefix, number) = (prefix(args)?, args.integer(1)?);
    let offset = match u128::from(number.unsigned_abs()) {
        distance if number < 0 => bits(prefix.hostmask()).checked_sub(distance - 1),
        distance => Some(distance),
    };
    let address = offset.and_then(|offset| nth(prefix, offset));
    Ok(address.ok_or_else(|| format!("{prefix} has no host {number}"))?.to_string().into())
}

/// The first subnet that is `more` bits longer than the prefix.
fn narrowed(prefix: IpNet, more: usize) -> Answer<IpNet> {
    /// As in Nomad.
    const MOST_BITS: u8 = 32;
    let most = MOST_BITS.min(prefix.max_prefix_len() - prefix.prefix_len());
    (u8::try_from(more).ok().filter(|more| *more <= most))
        .and_then(|more| IpNet::new(prefix.network(), prefix.prefix_len() + more).ok())
        .ok_or_else(|| format!("{prefix} can be extended by at most {most} bits, not {more}"))
}

fn written(address: IpAddr, shape: IpNet) -> Value {
    format!("{address}/{}", shape.prefix_len()).into()
}

fn subnet(args: &Args) -> Answer {
    let (prefix, number) = (prefix(args)?, args.count(2)? as u128);
    let shape = narrowed(prefix, args.count(1)?)?;
    let offset = bits(shape.hostmask()).checked_mul(number).and_then(|sum| sum.checked_add(number));
    let address = offset.and_then(|offset| nth(prefix, offset));
    let missing = || format!("{prefix} has no subnet {number} of length {}", shape.prefix_len());
    Ok(written(address.ok_or_else(missing)?, shape))
}

/// Each subnet starts at the first boundary of its size that is past the one before.
fn subnets(args: &Args) -> Answer {
    let prefix = prefix(args)?;
    let mut last_taken: Option<u128> = None;
    let next = |index| {
        let shape = match args.count(index)? {
            0 => return Err("a subnet must extend the prefix by at least one bit".into()),
            more => narrowed(prefix, more)?,
        };
        let mask = bits(shape.hostmask());
        let offset = last_taken.map_or(Some(0), |last| (last | mask).checked_add(1));
        last_taken = offset.map(|offset| offset | mask);
        let full = || format!("{prefix} has no room left for a /{}", shape.prefix_len());
        Ok(written(offset.and_then(|offset| nth(prefix, offset)).ok_or_else(full)?, shape))
    };
    (1..args.values.len()).map(next).collect()
}
