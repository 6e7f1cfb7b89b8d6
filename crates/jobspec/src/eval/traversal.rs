//! Names, and what follows them: `var.ports[0].label`, `local.apps[*].name`.

use hcl_edit::{
    Decorated, Span as _,
    expr::{Expression, TraversalOperator},
};
use kafila_spec::{nearest, suggest};

use super::{Evaluator, Outcome, Scope, Value};
use crate::diagnostics::Span;

type Steps<'a> = &'a [Decorated<TraversalOperator>];

impl Evaluator<'_> {
    /// `whole` is `root` followed by `steps`.
    pub(super) fn traverse(
        &self,
        whole: &Expression,
        root: &Expression,
        steps: Steps,
        scope: Scope,
    ) -> Outcome {
        let span = whole.span();
        let Expression::Variable(name) = root else {
            return self.follow(&self.evaluate(root, scope)?, steps, &span, scope);
        };
        if let Some(value) = scope.get(name) {
            return self.follow(value, steps, &span, scope);
        }
        let member = match steps.first().map(|step| step.value()) {
            Some(TraversalOperator::GetAttr(member)) => Some(member.as_str().to_owned()),
            Some(TraversalOperator::Index(key)) if ["var", "local"].contains(&name.as_str()) => {
                Some(self.read(key, scope, |key| key.to_text())?)
            }
            _ => None,
        };
        let value = match (name.as_str(), member.as_deref()) {
            ("var", Some(member)) => self.variable(member, &span)?,
            ("local", Some(member)) => match self.locals.get(member) {
                Some(local) => self.local(member, local)?,
                None => {
                    self.search(self.locals.len())?;
                    let error = self.source.error(span, format!("there is no local {member:?}"));
                    return Err(error.help(suggest(member, self.locals.keys().copied())));
                }
            },
            (name, member) => return self.defer(name, member, span),
        };
        self.follow(value, &steps[1..], &span, scope)
    }

    /// Looking for a likely name among many is work too, and `try` can ask for it again and again.
    pub(super) fn search(&self, names: usize) -> Outcome<()> {
        self.spend(names * 256)
    }

    fn variable(&self, name: &str, span: &Option<Span>) -> Outcome<&Value> {
        let Some(value) = self.variables.get(name) else {
            self.search(self.variables.len())?;
            let help = match nearest(name, self.variables.keys().map(String::as_str)) {
                Some(likely) => format!("did you mean `var.{likely}`?"),
                None => format!("declare it above the job: variable {name:?} {{}}"),
            };
            return Err(self
                .source
                .error(span.clone(), format!("there is no variable {name:?}"))
                .help(help));
        };
        value.as_ref().map_err(Clone::clone)
    }

    /// Whether the expression is a name that only a node knows, or a part of one.
    pub(super) fn is_deferred(&self, expression: &Expression, scope: Scope) -> bool {
        match expression {
            Expression::Variable(name) => {
                scope.get(name).is_none() && !["var", "local"].contains(&name.as_str())
            }
            Expression::Traversal(path) => self.is_deferred(&path.expr, scope),
            _ => false,
        }
    }

    fn defer(&self, name: &str, member: Option<&str>, span: Option<Span>) -> Outcome {
        let meant = match (name, member) {
            ("vars" | "variable" | "variables", Some(member)) => Some(format!("var.{member}")),
            ("locals", Some(member)) => Some(format!("local.{member}")),
            _ => None,
        };
        let written = span.clone().and_then(|span| self.source.text().get(span)).unwrap_or(name);
        let (Some(deferred), None) = (&self.deferred, &meant) else {
            let help = match meant {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "if it is meant as text, put it in double quotes".into(),
            };
            return Err(self
                .source
                .error(span, format!("`{name}` is not defined here"))
                .help(help));
        };
        deferred.borrow_mut().insert(written.to_owned());
        Ok(format!("${{{written}}}").into())
    }

    fn follow(
        &self,
        mut value: &Value,
        steps: Steps,
        span: &Option<Span>,
        scope: Scope,
    ) -> Outcome {
        for (position, step) in steps.iter().enumerate() {
            let rest = &steps[position + 1..];
            let key = match step.value() {
                TraversalOperator::GetAttr(name) => name.as_str().into(),
                TraversalOperator::Index(key) => self.evaluate(key, scope)?,
                TraversalOperator::LegacyIndex(index) => Value::Number(*index.value() as f64),
                TraversalOperator::FullSplat(_) => return self.splat(value, rest, span, scope),
                // The older `.*` reaches only as far as the next `[`.
                TraversalOperator::AttrSplat(_) => {
                    let dotted = rest.iter().take_while(|step| {
                        use TraversalOperator::{GetAttr, LegacyIndex};
                        matches!(step.value(), GetAttr(_) | LegacyIndex(_))
                    });
                    let (each, rest) = rest.split_at(dotted.count());
                    let list = self.splat(value, each, span, scope)?;
                    return self.deeper(span, || self.follow(&list, rest, span, scope));
                }
            };
            value = member(value, &key).or_else(|(message, help)| {
                self.search(value.as_map().map_or(0, |map| map.len()))?;
                Err(self.source.error(span.clone(), message).help(help))
            })?;
        }
        Ok(value.clone())
    }

    fn splat(&self, value: &Value, steps: Steps, span: &Option<Span>, scope: Scope) -> Outcome {
        let items = match value {
            Value::Null => &[],
            Value::List(items) | Value::Set(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        items
            .iter()
            .map(|item| self.deeper(span, || self.follow(item, steps, span, scope)))
            .collect()
    }
}

/// The error is a message and its help.
fn member<'a>(value: &'a Value, key: &Value) -> Result<&'a Value, (String, Option<String>)> {
    let plain = |message| (message, None);
    match value {
        Value::Map(map) => {
            let key = key.to_text().map_err(plain)?;
            let help = || suggest(&key, map.keys().map(String::as_str));
            map.get(&key).ok_or_else(|| (format!("the map has no key {key:?}"), help()))
        }
        Value::List(items) => {
            let index = key.to_integer().map_err(plain)?;
            let item = usize::try_from(index).ok().and_then(|index| items.get(index));
            item.ok_or_else(|| plain(format!("a list of {} has no index {index}", items.len())))
        }
        other => Err(plain(other.mismatch("a list or a map"))),
    }
}
