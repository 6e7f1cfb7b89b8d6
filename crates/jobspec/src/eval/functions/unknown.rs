//! What to say about a call to a function that is not in the library.

use kafila_spec::nearest;

/// Terraform's functions that Nomad lacks. They are no slips, however like one of ours they look.
const TERRAFORM: &str = "alltrue anytrue base64gzip base64sha256 base64sha512 endswith \
    filebase64sha256 filebase64sha512 filemd5 filesha1 filesha256 filesha512 list map matchkeys \
    nonsensitive one regex regexall sensitive setsubtract startswith strcontains sum templatefile \
    templatestring textdecodebase64 textencodebase64 timecmp timestamp tobool tolist tomap \
    tonumber toset tostring transpose uuid";

pub(super) fn help<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    if !TERRAFORM.split(' ').any(|other| other == name) {
        return nearest(name, known).map(|likely| format!("did you mean `{likely}`?"));
    }
    let instead = match name {
        "tobool" | "tonumber" | "tostring" => format!("; write `convert(x, {})`", &name[2..]),
        "tolist" | "tomap" | "toset" => format!("; write `convert(x, {}(string))`", &name[2..]),
        "uuid" => "; write `uuidv4()`".into(),
        _ => String::new(),
    };
    Some(format!("it is Terraform's, and Nomad does not have it either{instead}"))
}
