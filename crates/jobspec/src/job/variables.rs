//! `variable` blocks, and the values that they are given.

use std::collections::BTreeMap;

use hcl_edit::{
    Span as _,
    structure::{Attribute, Block, Body, Structure},
};
use kafila_spec::suggest;

use super::{Inputs, body::header};
use crate::{
    Diagnostics, Source,
    diagnostics::{Diagnostic, Span},
    eval::{Evaluator, Map, Outcome, Scope, Type, Value},
    syntax,
};

struct Variable<'a> {
    span: Option<Span>,
    kind: Type,
    value: Option<Outcome>,
    validations: Vec<&'a Block>,
}

struct Variables<'a, 'e> {
    declared: BTreeMap<&'a str, Variable<'a>>,
    errors: &'e mut Diagnostics,
}

/// Gives the evaluator the file's variables. From weakest to strongest, a value comes from the
/// default, the environment, the files in order, and `-var`.
pub(super) fn define(
    file: &Body,
    inputs: &Inputs,
    evaluator: &mut Evaluator,
    errors: &mut Diagnostics,
) {
    let source = evaluator.source;
    let mut variables = Variables { declared: BTreeMap::new(), errors };
    for block in file.get_blocks("variable") {
        variables.declare(block, evaluator);
    }
    for block in file.get_blocks("variables") {
        for attribute in attributes(&block.body, source, variables.errors) {
            let value = evaluator.evaluate(&attribute.value, Scope::default());
            let kind = value.as_ref().map_or(Type::Any, Type::of);
            let (span, value) = (attribute.key.span(), Some(value));
            variables.add(
                source,
                &attribute.key,
                Variable { span, kind, value, validations: vec![] },
            );
        }
    }
    for (key, text) in &inputs.environment {
        // The environment is shared by all of a user's jobs, so it may hold others' variables.
        let name = key.strip_prefix("NOMAD_VAR_");
        if let Some(name) = name.filter(|name| variables.declared.contains_key(name)) {
            variables.assign_text(source, key, name, text);
        }
    }
    inputs.var_files.iter().for_each(|file| variables.assign_file(file));
    for (name, text) in &inputs.vars {
        variables.assign_text(source, &format!("-var {}", name.escape_debug()), name, text);
    }

    let mut validations = Vec::new();
    for (name, variable) in variables.declared {
        let value = variable.value.unwrap_or_else(|| {
            let help =
                format!("give it one with `-var {name}=...`, NOMAD_VAR_{name} or a `default`");
            let error = source.error(variable.span, format!("the variable {name:?} has no value"));
            Err(error.help(help))
        });
        value.as_ref().err().into_iter().for_each(|error| errors.push(error.clone()));
        evaluator.variables.insert(name.into(), value);
        validations.extend(variable.validations.into_iter().map(|block| (name, block)));
    }
    for (name, block) in validations {
        errors.keep(validate(name, block, evaluator));
    }
}

/// The members of a body that may have no blocks.
pub(super) fn attributes<'a>(
    body: &'a Body,
    source: &Source,
    errors: &mut Diagnostics,
) -> impl Iterator<Item = &'a Attribute> + use<'a> {
    for block in body.blocks() {
        let help = format!("write `{} = {{ ... }}`", block.ident.as_str());
        errors.push(source.error(header(block), "a block is not allowed here").help(help));
    }
    body.attributes()
}

impl<'a> Variables<'a, '_> {
    fn add(&mut self, source: &Source, name: &'a str, variable: Variable<'a>) {
        let span = variable.span.clone();
        if self.declared.insert(name, variable).is_some() {
            self.errors
                .push(source.error(span, format!("the variable {name:?} is declared twice")));
        }
    }

    fn declare(&mut self, block: &'a Block, evaluator: &Evaluator) {
        const KEYS: [&str; 4] = ["type", "default", "description", "validation"];
        let (source, span) = (evaluator.source, header(block));
        let name = match block.labels.as_slice() {
            [name] if hcl_edit::Ident::try_new(name.as_str()).is_ok() => name.as_str(),
            _ => {
                let message = "a variable needs one name, of letters, digits, `_` and `-`";
                return self.errors.push(source.error(span, message));
            }
        };
        for member in &block.body {
            let (key, known) = match member {
                Structure::Attribute(attribute) => (&attribute.key, &KEYS[..3]),
                Structure::Block(block) => (&block.ident, &KEYS[3..]),
            };
            if !known.contains(&key.as_str()) {
                let error =
                    source.error(key.span(), format!("a variable has no `{}`", key.as_str()));
                self.errors.push(error.help(suggest(key, KEYS)));
            }
        }
        let written = |key| block.body.get_attribute(key).map(|attribute| &attribute.value);
        let kind = written("type")
            .map(|kind| self.errors.keep(Type::parse(source, kind)).unwrap_or(Type::Any));
        let value = written("default").map(|default| {
            let convert = |value| kind.as_ref().unwrap_or(&Type::Any).convert(&value);
            let value = evaluator.read(default, Scope::default(), convert);
            value.inspect_err(|error| self.errors.push(error.clone()))
        });
        let implied = || Some(Type::of(value.as_ref()?.as_ref().ok()?));
        let kind = kind.or_else(implied).unwrap_or(Type::Any);
        let validations = block.body.get_blocks("validation").collect();
        self.add(source, name, Variable { span, kind, value, validations });
    }

    /// `blame` makes an error about the place that the value came from.
    fn assign(
        &mut self,
        name: &str,
        value: impl FnOnce(&Type) -> Outcome,
        blame: impl Fn(String, Option<Span>) -> Diagnostic,
    ) {
        if self.errors.is_full() {
            return;
        }
        let Some(variable) = self.declared.get_mut(name) else {
            let error = blame(format!("the job declares no variable {name:?}"), None);
            return self.errors.push(error.help(suggest(name, self.declared.keys().copied())));
        };
        let unfit =
            |reason| blame(format!("bad value for {name:?}: {reason}"), variable.span.clone());
        let value =
            value(&variable.kind).and_then(|value| variable.kind.convert(&value).map_err(unfit));
        variable.value = Some(value);
    }

    fn assign_text(&mut self, job: &Source, origin: &str, name: &str, text: &str) {
        let value = |kind: &Type| {
            if kind.is_literal() {
                return Ok(text.into());
            }
            let source = Source::new(origin, text.trim().into());
            let show_form = |error: Diagnostic| {
                let example = kind.example(0);
                error.help(format!("write it like `{example}`, in single quotes for a shell"))
            };
            let expression = syntax::expression(&source).map_err(show_form)?;
            let value = Evaluator::constants(&source).evaluate(&expression, Scope::default());
            // Inside the right brackets, the evaluator's own help is nearer the mark.
            if source.text().starts_with(['[', '{']) { value } else { value.map_err(show_form) }
        };
        self.assign(name, value, |message, span| job.error(span, format!("{origin}: {message}")));
    }

    fn assign_file(&mut self, file: &Source) {
        if file.is_json() {
            let values = self.errors.keep(syntax::json::<serde_json::Value>(file)).map(Value::from);
            for (name, value) in
                values.as_ref().and_then(|v| v.as_map().ok()).unwrap_or(&Map::new())
            {
                self.assign(name, |_| Ok(value.clone()), |message, _| file.error(None, message));
            }
        } else if let Some(body) = self.errors.keep(syntax::body(file)) {
            let evaluator = Evaluator::constants(file);
            for Attribute { key, value, .. } in attributes(&body, file, self.errors) {
                let value = |_: &Type| evaluator.evaluate(value, Scope::default());
                self.assign(key, value, |message, _| file.error(key.span(), message));
            }
        }
    }
}

fn validate(name: &str, block: &Block, evaluator: &Evaluator) -> Outcome<()> {
    let written = |key| block.body.get_attribute(key).map(|attribute| &attribute.value);
    let (Some(condition), Some(message), 2) =
        (written("condition"), written("error_message"), block.body.len())
    else {
        let message = "a validation has a `condition` and an `error_message`, and nothing else";
        return Err(evaluator.source.error(header(block), message));
    };
    if evaluator.holds(condition, Scope::default())? {
        return Ok(());
    }
    let reason = evaluator.read(message, Scope::default(), |text| text.to_text())?;
    Err(evaluator.source.error(condition.span(), format!("bad value for {name:?}: {reason}")))
}
