use kafila_jobspec::{Inputs, Source, parse_job};
use serde_json::{Value, json};

use crate::{assert_says, job};

pub fn evaluate(expression: &str) -> Result<Value, String> {
    let text = job("", "", &format!("config {{\nx = [{expression}\n]\n}}"));
    let parsed = parse_job(&Source::new("job.hcl", text), &Inputs::default());
    let output = parsed.map_err(|errors| errors.to_string())?.output;
    Ok(output.groups[0].tasks[0].config["x"][0].clone())
}

/// Each answer is the one that Nomad 1.11 gives.
#[test]
fn expressions_have_nomads_values() {
    for (expression, expected) in [
        ("1 + 2 * 3 - 7 % 4 / 2", json!(5.5)),
        (r#""2" + 1 >= 3 && !false ? "a" : "b""#, json!("a")),
        (r#"1 == "1""#, json!(false)),
        ("[for i, x in [5, 6, 7] : x * i if x != 6]", json!([0, 14])),
        (
            r#"{for x in ["ab", "b", "cd"] : strlen(x) => x...}"#,
            json!({"1": ["b"], "2": ["ab", "cd"]}),
        ),
        ("[{a = [1]}, {a = [2]}][*].a[0]", json!([1, 2])),
        ("[{a = [1]}, {a = [2]}].*.a[0]", json!([1])),
        (r#""${[1]}""#, json!([1])),
        (r#""a ${~ 1 ~} b""#, json!("a1b")),
        (r#""%{ for x in [1, 2] }${x}\n%{ endfor }""#, json!("1\n2\n")),
        (r#""%{ if 1 > 2 }a%{ else }b%{ endif } %%{ $${x}""#, json!("b %{ ${x}")),
        ("<<-E\n    a\n\n      b ${1}\n    E", json!("a\n\n  b 1\n")),
        ("<<E\n  %{ for x in [1, 2] ~}\n${x}\\n\n%{ endfor ~}\nE", json!("  1\\n\n2\\n\n")),
        (r#""${attr.cpu.arch}-${meta["a"]}""#, json!(r#"${attr.cpu.arch}-${meta["a"]}"#)),
        ("node.class", json!("${node.class}")),
        (r#"try({}.a, [][0], "c")"#, json!("c")),
        ("can({}.a)", json!(false)),
        ("max([1, 3, 2]...)", json!(3)),
        (
            r#"format("%s|%03d|%-3s|%.2f|%q|%[2]x|%%", "a", 10, "b", 1, "c")"#,
            json!(r#"a|010|b  |1.00|"c"|a|%"#),
        ),
        (r#"formatlist("%s:%d", ["a", "b"], 1)"#, json!(["a:1", "b:1"])),
        (r#"jsonencode({b = "<", a = [1, null]})"#, json!(r#"{"a":[1,null],"b":"\u003c"}"#)),
        (r#"merge({a = 1, b = 1}, null, jsondecode("{\"b\": 2}"))"#, json!({"a": 1, "b": 2})),
        (r#"join(",", sort(distinct(flatten([["b", "a"], "b"]))))"#, json!("a,b")),
        (r#"regex_replace(substr("héllo", 1, -1), "(l+)", "[$1]")"#, json!("é[ll]o")),
        (r#"setproduct(range(2), ["a"])"#, json!([[0, "a"], [1, "a"]])),
        (r#"base64decode(base64encode(title("a b")))"#, json!("A B")),
    ] {
        assert_eq!(evaluate(expression), Ok(expected), "{expression}");
    }
}

#[test]
fn a_bad_expression_says_why() {
    for (expression, said) in [
        ("uper(1)", "did you mean `upper`?"),
        ("conver(1)", "did you mean `convert`?"),
        ("toset([])", "Nomad does not have it either; write `convert(x, set(string))`"),
        ("filesha1(1)", "Nomad does not have it either"),
        ("bcrypt(1, 31)", "the cost is limited to 14"),
        ("upper(1, 2)", "expected 1 argument(s), found 2"),
        ("upper([])", "argument 1: expected a string, found a list"),
        ("1 / 0", "not a finite number"),
        ("{name = 1}.nmae", "did you mean `name`?"),
        ("[1][1]", "a list of 1 has no index 1"),
        ("var.nothing", "there is no variable \"nothing\""),
        ("locals.a", "did you mean `local.a`?"),
        (r#""a${null}""#, "expected a string, found null"),
        (r#""${x:-y}""#, "write `$${`"),
        ("{for x in [1, 1] : x => x}", "comes up twice"),
        (r#"file("/no/such/file")"#, "cannot read \"/no/such/file\""),
    ] {
        assert_says(&evaluate(expression).unwrap_err(), &[said, "job.hcl:7:"]);
    }
}
