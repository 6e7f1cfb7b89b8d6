use kafila_jobspec::{Inputs, Source};

use crate::{accepted, assert_says, job, load_with, refused};

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()
}

/// What `var.v` comes to, as JSON.
fn value(declaration: &str, inputs: &Inputs) -> Result<String, String> {
    let job = job("meta { v = jsonencode(var.v) }", "", "");
    let (resolved, _) = load_with(&format!("variable \"v\" {{\n{declaration}\n}}\n{job}"), inputs)?;
    Ok(resolved.document.meta["v"].clone())
}

fn given(text: &str) -> Inputs {
    Inputs { vars: pairs(&[("v", text)]), ..Inputs::default() }
}

#[test]
fn a_flag_beats_a_file_beats_the_environment_beats_the_default() {
    let mut inputs = Inputs::default();
    let now = |inputs: &Inputs| value("default = 0", inputs).unwrap();
    assert_eq!(now(&inputs), "0");
    inputs.environment = pairs(&[("NOMAD_VAR_v", "1"), ("NOMAD_VAR_other", "x"), ("v", "9")]);
    assert_eq!(now(&inputs), "1");
    inputs.var_files.push(Source::new("a.hcl", "v = 1 + 1".into()));
    assert_eq!(now(&inputs), "2");
    inputs.var_files.push(Source::new("b.json", r#"{"v": 3}"#.into()));
    assert_eq!(now(&inputs), "3");
    inputs.vars = pairs(&[("v", "4")]);
    assert_eq!(now(&inputs), "4");
}

#[test]
fn a_value_takes_its_variables_type() {
    for (kind, text, expected) in [
        ("string", "[a", r#""[a""#),
        ("bool", "true", "true"),
        ("list(string)", "[1, true]", r#"["1","true"]"#),
        ("set(number)", r#"[2, "1", 2]"#, "[1,2]"),
        ("map(tuple([bool]))", r#"{a = ["true"]}"#, r#"{"a":[true]}"#),
        ("object({a = string})", "{a = 1, b = 2}", r#"{"a":"1"}"#),
    ] {
        assert_eq!(value(&format!("type = {kind}"), &given(text)), Ok(expected.into()));
    }
}

#[test]
fn a_bad_value_is_reported_once_with_where_it_came_from() {
    let undeclared = Inputs { vars: pairs(&[("w", "1")]), ..Inputs::default() };
    let validated = "validation {\ncondition = var.v != \"x\"\nerror_message = \"Not x.\"\n}";
    for (declaration, inputs, said) in [
        ("", Inputs::default(), "-var v=..."),
        ("type = number", given("many"), "-var v: bad value for \"v\": expected a number"),
        ("type = object({a = bool})", given("{}"), "\"a\" is required"),
        ("type = list(string)", given("[a]"), "put it in double quotes"),
        ("type = list(string)", given("a,b"), r#"like `["a","b"]`"#),
        ("type = list(string)", given("a"), r#"like `["a","b"]`"#),
        ("type = set(number)", given("[1 2]"), "like `[1,2]`"),
        ("type = map(string)", given("a=b"), r#"like `{key="a"}`"#),
        ("type = strng", given("a"), "did you mean `string`?"),
        ("default = 1", undeclared, "declares no variable \"w\""),
        (validated, given("x"), "Not x."),
    ] {
        let shown = value(declaration, &inputs).unwrap_err();
        assert_says(&shown, &[said]);
        assert_eq!(shown.matches("error:").count(), 1, "{shown}");
    }
}

#[test]
fn locals_may_come_in_any_order_but_not_in_a_circle() {
    let job = job("", "count = local.a", "");
    let resolved = accepted(&format!("locals {{ a = local.b + 1 }}\nlocals {{ b = 2 }}\n{job}"));
    assert_eq!(resolved.job.groups[0].count, 3);
    let circle = format!("locals {{ a = local.b }}\nlocals {{ b = local.a }}\n{job}");
    assert_says(&refused(&circle), &["in terms of itself"]);
}
