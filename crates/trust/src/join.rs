use aws_lc_rs::hmac;

use crate::{TrustError, secret_text};

/// What lets a node into a cluster, and tells it that it has found the right one.
#[derive(Clone)]
pub struct JoinSecret(hmac::Key);

#[derive(Clone, Copy)]
pub enum Side {
    Node,
    Server,
}

impl JoinSecret {
    pub fn new(secret: &str) -> Result<Self, TrustError> {
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, secret_text(secret)?)))
    }

    /// `session` is exported from the TLS connection that carries the proof, which makes it
    /// worthless on any other: it can be neither replayed nor relayed.
    pub fn prove(&self, side: Side, session: &[u8]) -> Vec<u8> {
        hmac::sign(&self.0, &claim(side, session)).as_ref().to_vec()
    }

    pub fn accepts(&self, side: Side, session: &[u8], proof: &[u8]) -> bool {
        hmac::verify(&self.0, &claim(side, session), proof).is_ok()
    }
}

fn claim(side: Side, session: &[u8]) -> Vec<u8> {
    let side: &[u8] = match side {
        Side::Node => b"node:",
        Side::Server => b"server:",
    };
    [side, session].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn a_proof_holds_for_one_side_of_one_session() {
        let secret = JoinSecret::new(SECRET).unwrap();
        let proof = secret.prove(Side::Node, b"one");
        assert!(secret.accepts(Side::Node, b"one", &proof));
        assert!(!secret.accepts(Side::Server, b"one", &proof));
        assert!(!secret.accepts(Side::Node, b"two", &proof));
        let other = JoinSecret::new(&SECRET.to_uppercase()).unwrap();
        assert!(!other.accepts(Side::Node, b"one", &proof));
    }

    #[test]
    fn a_secret_saved_by_an_editor_is_the_same_secret() {
        let proof = JoinSecret::new(SECRET).unwrap().prove(Side::Node, b"one");
        let saved = JoinSecret::new(&format!("\u{feff}{SECRET}\r\n")).unwrap();
        assert!(saved.accepts(Side::Node, b"one", &proof));
    }

    #[test]
    fn a_guessable_secret_is_refused() {
        assert!(matches!(JoinSecret::new("hunter2"), Err(TrustError::ShortSecret)));
    }
}
