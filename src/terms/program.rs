//! Works out a variable's value for some rows. What has no finite value is NaN, as a gap is.

use super::inputs::Inputs;
use crate::formula::{Function, Literal, Operation, Operator};
use crate::kernels::{TwoWord, vectorised};
use crate::table::Selection;

/// The value on top of the stack once the program has run.
pub fn evaluate(program: &[Operation], inputs: &Inputs, rows: &Selection) -> Vec<f64> {
    let mut stack: Vec<Vec<f64>> = Vec::new();
    for operation in program {
        let mut pop = || stack.pop().expect("the formula is well formed");
        let values = match operation {
            Operation::Input(input) => inputs.numbers(*input, rows),
            Operation::Constant(value) => vec![*value; rows.len()],
            Operation::Unary(function) => unary(*function, pop()),
            Operation::Binary(operator) => {
                let right = pop();
                binary(*operator, pop(), &right)
            }
            Operation::Match(input, operator, literal) => {
                matches(inputs, *input, *operator, literal, rows)
            }
        };
        stack.push(values);
    }
    stack.pop().unwrap_or_default()
}

/// Each power from the first, a column after another. Two words leave them correctly rounded.
pub fn powers(values: &[f64], count: usize) -> Vec<f64> {
    let mut all = values.repeat(count);
    let mut exact: Vec<_> = values.iter().map(|&x| TwoWord::from(x)).collect();
    vectorised(
        #[inline(always)]
        || {
            for column in all.chunks_mut(values.len().max(1)).skip(1) {
                for (x, power) in column.iter_mut().zip(&mut exact) {
                    *power = *power * *x;
                    *x = power.hi;
                }
            }
        },
    );
    all
}

/// NaN if `probe` is not finite, and else the value.
#[inline(always)]
fn if_finite(probe: f64, value: f64) -> f64 {
    value + 0.0 * probe
}

fn unary(function: Function, mut values: Vec<f64>) -> Vec<f64> {
    #[inline(always)]
    fn each(values: &mut [f64], function: impl Fn(f64) -> f64) {
        for x in values {
            let value = function(*x);
            *x = if_finite(*x, if_finite(value, value));
        }
    }
    vectorised(
        #[inline(always)]
        || match function {
            Function::Log => each(&mut values, f64::ln),
            Function::Log1p => each(&mut values, f64::ln_1p),
            Function::Log2 => each(&mut values, f64::log2),
            Function::Log10 => each(&mut values, f64::log10),
            Function::Exp => each(&mut values, f64::exp),
            Function::Sqrt => each(&mut values, f64::sqrt),
            Function::Abs => each(&mut values, f64::abs),
            Function::Negate => each(&mut values, |x| -x),
            Function::Square => each(&mut values, |x| x * x),
            Function::Not => each(&mut values, |x| f64::from(x == 0.0)),
        },
    );
    values
}

fn binary(operator: Operator, mut left: Vec<f64>, right: &[f64]) -> Vec<f64> {
    #[inline(always)]
    fn each<T: Into<f64>>(left: &mut [f64], right: &[f64], operator: impl Fn(f64, f64) -> T) {
        for (a, &b) in left.iter_mut().zip(right) {
            let value = operator(*a, b).into();
            *a = if_finite(*a, if_finite(b, if_finite(value, value)));
        }
    }
    vectorised(
        #[inline(always)]
        || match operator {
            Operator::Add => each(&mut left, right, |a, b| a + b),
            Operator::Subtract => each(&mut left, right, |a, b| a - b),
            Operator::Multiply => each(&mut left, right, |a, b| a * b),
            Operator::Divide => each(&mut left, right, |a, b| a / b),
            Operator::FloorDivide => {
                each(&mut left, right, |a, b| ((a - remainder(a, b)) / b).round());
            }
            Operator::Remainder => each(&mut left, right, remainder),
            Operator::Power => each(&mut left, right, f64::powf),
            Operator::Less => each(&mut left, right, |a, b| a < b),
            Operator::AtMost => each(&mut left, right, |a, b| a <= b),
            Operator::Greater => each(&mut left, right, |a, b| a > b),
            Operator::AtLeast => each(&mut left, right, |a, b| a >= b),
            Operator::Equal => each(&mut left, right, |a, b| a == b),
            Operator::Unequal => each(&mut left, right, |a, b| a != b),
            Operator::And => each(&mut left, right, |a, b| a != 0.0 && b != 0.0),
            Operator::Or => each(&mut left, right, |a, b| a != 0.0 || b != 0.0),
        },
    );
    left
}

/// With the divisor's sign, as in Python and R.
fn remainder(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

fn matches(
    inputs: &Inputs,
    input: usize,
    operator: Operator,
    literal: &Literal,
    rows: &Selection,
) -> Vec<f64> {
    let value = literal.number.or(literal.days).filter(|_| inputs.dictionary(input).is_none());
    if let Some(value) = value {
        return binary(operator, inputs.numbers(input, rows), &vec![value; rows.len()]);
    }
    let holds = |level: &str| f64::from((level == literal.level) == (operator == Operator::Equal));
    inputs
        .codes(input, rows)
        .map(|code| inputs.level(input, code).map_or(f64::NAN, holds))
        .collect()
}
