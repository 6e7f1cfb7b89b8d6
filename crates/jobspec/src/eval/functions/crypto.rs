//! Hashes, ciphers and UUIDs.

use aws_lc_rs::{
    digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, SHA512},
    encoding::AsDer,
    rsa::{KeyPair, Pkcs1PrivateDecryptingKey, PrivateDecryptingKey},
};
use md5::{Digest, Md5};
use uuid::Uuid;

use super::{Answer, Args, Function, Value, encoding::from_base64};

pub(super) const FUNCTIONS: &[Function] = &[
    ("bcrypt", 1..=2, bcrypt),
    ("md5", 1..=1, |args| Ok(hex(&Md5::digest(args.text(0)?)))),
    ("rsadecrypt", 2..=2, rsa_decrypt),
    ("sha1", 1..=1, |args| sha(args, &SHA1)),
    ("sha256", 1..=1, |args| sha(args, &SHA256)),
    ("sha512", 1..=1, |args| sha(args, &SHA512)),
    ("uuidv4", 0..=0, |_| Ok(Uuid::new_v4().to_string().into())),
    ("uuidv5", 2..=2, uuid_v5),
];

fn hex(bytes: &[u8]) -> Value {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
}

fn sha(args: &Args, algorithm: &'static Algorithm) -> Answer {
    Ok(hex(digest::digest(algorithm, args.text(0)?.as_bytes()).as_ref()))
}

fn bcrypt(args: &Args) -> Answer {
    const USUAL_COST: u32 = 10;
    /// About a second's work. Each step doubles it, and Nomad's 31 takes days.
    const HIGHEST_COST: i64 = 14;
    const BYTES_PER_ROUND: usize = 2 << 10;
    const LONGEST_PASSWORD: usize = 72;
    let cost = match args.values.get(1).map(|_| args.integer(1)).transpose()? {
        None | Some(..4) => USUAL_COST,
        Some(cost @ ..=HIGHEST_COST) => cost as u32,
        Some(cost) => return Err(format!("the cost is limited to {HIGHEST_COST}, not {cost}")),
    };
    let password = args.text(0)?;
    if password.len() > LONGEST_PASSWORD {
        return Err(format!("a password is limited to {LONGEST_PASSWORD} bytes"));
    }
    args.spend(1 << cost, BYTES_PER_ROUND)?;
    let mut salt = [0; 16];
    aws_lc_rs::rand::fill(&mut salt).map_err(|_| "the system gave no random bytes")?;
    let hash = bcrypt::hash_with_salt(password, cost, salt).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn rsa_decrypt(args: &Args) -> Answer {
    const BYTES_PER_CALL: usize = 512 << 10;
    args.spend(1, BYTES_PER_CALL)?;
    let secret = from_base64(&args.text(0)?)?;
    let key = rsa_key(&args.text(1)?)
        .ok_or("argument 2 is not an unencrypted `RSA PRIVATE KEY` in PEM, of 2048 to 8192 bits")?;
    let mut room = vec![0; key.min_output_size()];
    let plain = key.decrypt(&secret, &mut room).map_err(|_| "the key does not decrypt the text")?;
    Ok(str::from_utf8(plain).map_err(|_| "the decrypted bytes are not UTF-8 text")?.into())
}

fn rsa_key(pem: &str) -> Option<Pkcs1PrivateDecryptingKey> {
    let (_, rest) = pem.split_once("-----BEGIN RSA PRIVATE KEY-----")?;
    let (body, _) = rest.split_once("-----END RSA PRIVATE KEY-----")?;
    let pkcs1 = from_base64(&body.split_whitespace().collect::<String>()).ok()?;
    // Only a signing key can be read from PKCS #1.
    let pkcs8 = KeyPair::from_der(&pkcs1).ok()?.as_der().ok()?;
    Pkcs1PrivateDecryptingKey::new(PrivateDecryptingKey::from_pkcs8(pkcs8.as_ref()).ok()?).ok()
}

fn uuid_v5(args: &Args) -> Answer {
    let namespace = match args.text(0)?.as_str() {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::try_parse(other)
            .map_err(|_| args.get(0).mismatch(r#""dns", "url", "oid", "x500" or a UUID"#))?,
    };
    let hash = digest::digest(&SHA1, &[namespace.as_bytes(), args.text(1)?.as_bytes()].concat());
    let bytes = std::array::from_fn(|index| hash.as_ref()[index]);
    Ok(uuid::Builder::from_sha1_bytes(bytes).as_uuid().to_string().into())
}
