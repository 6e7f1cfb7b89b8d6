use std::{fs, os::unix::fs::symlink};

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeySize, Pkcs1PublicEncryptingKey, PrivateDecryptingKey},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{assert_says, expressions::evaluate};

fn text(expression: &str) -> String {
    let value = evaluate(expression).unwrap_or_else(|error| panic!("{error}"));
    value.as_str().unwrap().into()
}

#[test]
fn functions_have_nomads_values() {
    let mut wrong = Vec::new();
    for line in include_str!("functions.txt").lines().filter(|line| !line.starts_with('#')) {
        let (call, expected) = line.split_once(" => ").unwrap();
        let found = text(&format!("try(jsonencode({call}), \"error\")"));
        if found != expected {
            wrong.push(format!("{line}, not {found}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_password_hash_verifies_and_is_salted() {
    let hash = text(r#"bcrypt("secret", 4)"#);
    assert!(hash.starts_with("$2a$04$") && bcrypt::verify("secret", &hash).unwrap());
    assert_ne!(text(r#"bcrypt("secret", 4)"#), hash);
}

#[test]
fn a_secret_is_decrypted_with_its_key() {
    /// PKCS #8 puts this much in front of a key of this size in PKCS #1.
    const WRAPPER_BYTES: usize = 26;
    let key = PrivateDecryptingKey::generate(KeySize::Rsa2048).unwrap();
    let (public, mut room) = (Pkcs1PublicEncryptingKey::new(key.public_key()).unwrap(), [0; 256]);
    let secret = BASE64_STANDARD.encode(public.encrypt(b"hello", &mut room).unwrap());
    let body = BASE64_STANDARD.encode(&key.as_der().unwrap().as_ref()[WRAPPER_BYTES..]);
    let pem = ["BEGIN", "END"].map(|end| format!("-----{end} RSA PRIVATE KEY-----"));
    let pem = pem.join(&format!("\n{body}\n"));
    assert_eq!(text(&format!("rsadecrypt({secret:?}, {pem:?})")), "hello");
    let wrong = evaluate(&format!("rsadecrypt(\"aGk=\", {pem:?})"));
    assert_says(&wrong.unwrap_err(), &["does not decrypt"]);
}

#[test]
fn a_tilde_is_the_home_directory() {
    let home = std::env::home_dir().unwrap();
    assert_eq!(text(r#"pathexpand("~/a/../b/")"#), home.join("b").to_str().unwrap());
    assert_eq!(text(r#"pathexpand("a/~")"#), "a/~");
}

#[test]
fn files_are_found_as_nomad_finds_them() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path();
    fs::create_dir_all(dir.join("sub/deep")).unwrap();
    for name in [".h.txt", "a.txt", "b.md", "sub/c.txt", "sub/deep/e.md"] {
        fs::write(dir.join(name), b"\xff\0a").unwrap();
    }
    symlink("sub", dir.join("link")).unwrap();
    assert_eq!(text(&format!("filebase64({:?})", dir.join("b.md"))), "/wBh");

    let found = |pattern: &str| evaluate(&format!("fileset({dir:?}, {pattern:?})"));
    for (pattern, expected) in [
        ("*", json!([".h.txt", "a.txt", "b.md"])),
        ("**/*.md", json!(["b.md", "link/deep/e.md", "sub/deep/e.md"])),
        ("sub/**", json!(["sub/c.txt", "sub/deep/e.md"])),
        ("{sub/c,{a,z}}.txt", json!(["a.txt", "sub/c.txt"])),
        ("[a-b].???", json!(["a.txt"])),
        ("[^a].*", json!(["b.md"])),
        ("./sub//../b\\.md", json!(["b.md"])),
        ("nothing/*", json!([])),
        ("", json!([])),
    ] {
        assert_eq!(found(pattern), Ok(expected), "{pattern}");
    }
    assert_says(&found("[").unwrap_err(), &["bad pattern"]);

    for name in ["again", "and-again"] {
        symlink(".", dir.join(name)).unwrap();
    }
    assert_says(&found("**").unwrap_err(), &["limit of 64 MiB"]);
}
