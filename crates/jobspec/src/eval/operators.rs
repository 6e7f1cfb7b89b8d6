use hcl_edit::{
    Span as _,
    expr::{BinaryOp, BinaryOperator, UnaryOp, UnaryOperator},
};

use super::{Evaluator, Outcome, Scope, Value};

impl Evaluator<'_> {
    pub(super) fn unary(&self, operation: &UnaryOp, scope: Scope) -> Outcome {
        self.read(&operation.expr, scope, |value| match *operation.operator {
            UnaryOperator::Neg => Value::number(-value.to_number()?),
            UnaryOperator::Not => Ok(Value::Bool(!value.to_bool()?)),
        })
    }

    pub(super) fn binary(&self, operation: &BinaryOp, scope: Scope) -> Outcome {
        let (left, right) = (&operation.lhs_expr, &operation.rhs_expr);
        let equal = || Outcome::Ok(self.evaluate(left, scope)? == self.evaluate(right, scope)?);
        let numbers = || {
            let number = |side| self.read(side, scope, |value| value.to_number());
            Outcome::Ok((number(left)?, number(right)?))
        };
        let compare = |test: fn(&f64, &f64) -> bool| numbers().map(|(a, b)| test(&a, &b).into());
        let compute = |apply: fn(f64, f64) -> f64| {
            let (a, b) = numbers()?;
            Value::number(apply(a, b)).map_err(self.blame(operation.operator.span()))
        };
        match *operation.operator {
            BinaryOperator::Eq => Ok(equal()?.into()),
            BinaryOperator::NotEq => Ok((!equal()?).into()),
            BinaryOperator::And => {
                Ok((self.holds(left, scope)? && self.holds(right, scope)?).into())
            }
            BinaryOperator::Or => {
                Ok((self.holds(left, scope)? || self.holds(right, scope)?).into())
            }
            BinaryOperator::Less => compare(f64::lt),
            BinaryOperator::LessEq => compare(f64::le),
            BinaryOperator::Greater => compare(f64::gt),
            BinaryOperator::GreaterEq => compare(f64::ge),
            BinaryOperator::Plus => compute(|a, b| a + b),
            BinaryOperator::Minus => compute(|a, b| a - b),
            BinaryOperator::Mul => compute(|a, b| a * b),
            BinaryOperator::Div => compute(|a, b| a / b),
            BinaryOperator::Mod => compute(|a, b| a % b),
        }
    }
}
