//! HCL's expressions, as Nomad evaluates them.
//!
//! A name that the file does not define, such as `attr.cpu.arch`, is not an error: it stays in
//! the text as `${attr.cpu.arch}`, for a node to fill in.

mod functions;
mod operators;
mod template;
mod traversal;
mod types;
mod value;

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
};

use hcl_edit::{
    Span as _,
    expr::{Expression, ForExpr, ObjectKey},
};
pub(crate) use types::Type;
pub(crate) use value::{LARGEST_EXACT, Map, Value};

use crate::{
    Source,
    diagnostics::{Diagnostic, Span},
};

/// The bytes of all the values that a file may compute, kept or not. It bounds time as well as
/// memory, and is a hundred times what large real jobs use.
const MOST_BYTES: usize = 64 << 20;
/// As deep as the parser lets a value be written.
const DEEPEST_VALUE: usize = 64;
/// Counts the expressions under way, through locals that use other locals.
const DEEPEST_EVALUATION: usize = 512;

pub(crate) type Outcome<T = Value> = Result<T, Diagnostic>;

/// What the expressions of one file can refer to, and what they have used up.
pub(crate) struct Evaluator<'a> {
    pub source: &'a Source,
    /// A variable that has no good value holds the reason, which is all that its uses report.
    pub variables: BTreeMap<String, Outcome>,
    locals: BTreeMap<&'a str, Local<'a>>,
    /// The text inside each `${...}` that was left for run time; `None` where none may be.
    deferred: Option<RefCell<BTreeSet<String>>>,
    spent: Cell<usize>,
    depth: Cell<usize>,
}

struct Local<'a> {
    expression: &'a Expression,
    started: Cell<bool>,
    value: OnceCell<Outcome>,
}

/// The names that loops have bound, innermost first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a>(Option<&'a Binding<'a>>);

pub(crate) struct Binding<'a> {
    name: &'a str,
    value: Value,
    outer: Scope<'a>,
}

impl<'a> Scope<'a> {
    pub fn with<T>(self, name: &str, value: Value, work: impl FnOnce(Scope) -> T) -> T {
        work(Scope(Some(&Binding { name, value, outer: self })))
    }

    fn get(self, name: &str) -> Option<&'a Value> {
        let mut bindings = std::iter::successors(self.0, |binding| binding.outer.0);
        bindings.find(|binding| binding.name == name).map(|binding| &binding.value)
    }
}

impl<'a> Evaluator<'a> {
    /// For values that must be known now, such as a variable's.
    pub fn constants(source: &'a Source) -> Self {
        Self {
            source,
            variables: BTreeMap::new(),
            locals: BTreeMap::new(),
            deferred: None,
            spent: Cell::new(0),
            depth: Cell::new(0),
        }
    }

    /// From here on, unknown names are left for run time.
    pub fn start_deferring(&mut self) {
        self.deferred = Some(RefCell::default());
    }

    pub fn into_deferred(self) -> BTreeSet<String> {
        self.deferred.unwrap_or_default().into_inner()
    }

    /// Says whether the name was free. A local is evaluated when it is first used.
    pub fn define_local(&mut self, name: &'a str, expression: &'a Expression) -> bool {
        let local = Local { expression, started: Cell::new(false), value: OnceCell::new() };
        self.locals.insert(name, local).is_none()
    }

    /// The errors in locals, used or not.
    pub fn faulty_locals(&self) -> impl Iterator<Item = Diagnostic> {
        self.locals.iter().filter_map(|(name, local)| self.local(name, local).err())
    }

    fn local<'s>(&'s self, name: &str, local: &'s Local) -> Outcome<&'s Value> {
        if local.value.get().is_none() && local.started.replace(true) {
            let message = format!("`local.{name}` is defined in terms of itself");
            return Err(self.source.error(local.expression.span(), message));
        }
        let value = local.value.get_or_init(|| self.evaluate(local.expression, Scope::default()));
        value.as_ref().map_err(Clone::clone)
    }

    /// Takes `bytes` from what the file may compute.
    pub fn spend(&self, bytes: usize) -> Outcome<()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() <= MOST_BYTES {
            return Ok(());
        }
        let message = format!("the file computes more than the limit of {} MiB", MOST_BYTES >> 20);
        Err(self.source.error(None, message).help("look for a loop that runs away".to_owned()))
    }

    /// Evaluates and converts, blaming the expression if either fails.
    pub fn read<T>(
        &self,
        expression: &Expression,
        scope: Scope,
        convert: impl FnOnce(Value) -> Result<T, String>,
    ) -> Outcome<T> {
        convert(self.evaluate(expression, scope)?).map_err(self.blame(expression.span()))
    }

    fn blame(&self, span: Option<Span>) -> impl FnOnce(String) -> Diagnostic {
        move |message| self.source.error(span, message)
    }

    pub fn evaluate(&self, expression: &Expression, scope: Scope) -> Outcome {
        self.deeper(&expression.span(), || self.compute(expression, scope))
    }

    /// Every recursion goes through here, which holds it and its result to the limits.
    fn deeper(&self, span: &Option<Span>, work: impl FnOnce() -> Outcome) -> Outcome {
        // A failure that `try` swallows has taken time too.
        self.spend(size_of::<Value>())?;
        let (blame, depth) = (self.blame(span.clone()), self.depth.get());
        if depth == DEEPEST_EVALUATION {
            return Err(blame(format!("expressions depend on each other over {depth} deep")));
        }
        self.depth.set(depth + 1);
        let value = work();
        self.depth.set(depth);
        let value = value?;
        let (bytes, depth) = value.measure();
        if depth > DEEPEST_VALUE {
            return Err(blame(format!("a value's nesting is limited to {DEEPEST_VALUE} levels")));
        }
        self.spend(bytes).map(|()| value)
    }

    fn compute(&self, expression: &Expression, scope: Scope) -> Outcome {
        match expression {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(flag) => Ok(Value::Bool(*flag.value())),
            Expression::Number(number) => Ok(match number.as_f64() {
                Some(float) if float.abs() <= LARGEST_EXACT || number.is_f64() => {
                    Value::Number(float)
                }
                // A long ID keeps its digits, and still converts where a number is needed.
                _ => number.value().to_string().into(),
            }),
            Expression::String(text) => Ok(text.as_str().into()),
            Expression::Array(items) => {
                items.iter().map(|item| self.evaluate(item, scope)).collect()
            }
            Expression::Object(members) => {
                let mut map = Map::new();
                for (key, value) in members {
                    map.insert(self.key(key, scope)?, self.evaluate(value.expr(), scope)?);
                }
                Ok(Value::Map(map))
            }
            Expression::StringTemplate(template) => self.quoted(template, scope),
            Expression::HeredocTemplate(heredoc) => self.heredoc(heredoc, expression.span(), scope),
            Expression::Parenthesis(inner) => self.evaluate(inner.inner(), scope),
            Expression::Variable(_) => self.traverse(expression, expression, &[], scope),
            Expression::Traversal(path) => {
                self.traverse(expression, &path.expr, &path.operators, scope)
            }
            Expression::Conditional(choice) => {
                let holds = self.holds(&choice.cond_expr, scope)?;
                self.evaluate(if holds { &choice.true_expr } else { &choice.false_expr }, scope)
            }
            Expression::FuncCall(call) => self.call(call, expression.span(), scope),
            Expression::UnaryOp(operation) => self.unary(operation, scope),
            Expression::BinaryOp(operation) => self.binary(operation, scope),
            Expression::ForExpr(each) => self.comprehension(each, scope),
        }
    }

    pub fn key(&self, key: &ObjectKey, scope: Scope) -> Outcome<String> {
        match key {
            ObjectKey::Ident(name) => Ok(name.as_str().into()),
            ObjectKey::Expression(key @ Expression::Traversal(_)) => {
                let help = "quote it if it is a name, or put it in parentheses to use its value";
                Err(self.source.error(key.span(), "this key is ambiguous").help(help.to_owned()))
            }
            ObjectKey::Expression(key) => self.read(key, scope, |key| key.to_text()),
        }
    }

    pub fn holds(&self, condition: &Expression, scope: Scope) -> Outcome<bool> {
        self.read(condition, scope, |value| value.to_bool())
    }

    /// Runs `body` with the names bound to each entry of the collection in turn.
    fn for_each(
        &self,
        (key_name, value_name): (Option<&str>, &str),
        collection: &Expression,
        scope: Scope,
        mut body: impl FnMut(Scope) -> Outcome<()>,
    ) -> Outcome<()> {
        self.read(collection, scope, Value::into_entries)?.into_iter().try_for_each(
            |(key, value)| {
                scope.with(value_name, value, |scope| match key_name {
                    Some(name) => scope.with(name, key, &mut body),
                    None => body(scope),
                })
            },
        )
    }

    fn comprehension(&self, each: &ForExpr, scope: Scope) -> Outcome {
        let ForExpr { intro, key_expr, value_expr, grouping, cond, .. } = each;
        let names = (intro.key_var.as_ref().map(|name| name.as_str()), intro.value_var.as_str());
        let (mut list, mut groups) = (Vec::new(), BTreeMap::<String, Vec<Value>>::new());
        self.for_each(names, &intro.collection_expr, scope, |scope| {
            if !cond.as_ref().map_or(Ok(true), |cond| self.holds(&cond.expr, scope))? {
                return Ok(());
            }
            let mut values = &mut list;
            if let Some(key_expr) = key_expr {
                let key = self.read(key_expr, scope, |key| key.to_text())?;
                if !grouping && groups.contains_key(&key) {
                    let error =
                        self.source.error(key_expr.span(), format!("{key:?} comes up twice"));
                    return Err(error.help("to gather the values, add `...` after them".to_owned()));
                }
                values = groups.entry(key).or_default();
            }
            values.push(self.evaluate(value_expr, scope)?);
            Ok(())
        })?;
        let entry = |(key, mut values): (String, Vec<Value>)| {
            Some((key, if *grouping { Value::List(values) } else { values.pop()? }))
        };
        Ok(match key_expr {
            Some(_) => Value::Map(groups.into_iter().filter_map(entry).collect()),
            None => Value::List(list),
        })
    }
}
