//! A formula as plain data. The parser hands it over as JSON, and a saved file holds the same, so
//! these types are as frozen as the file's header.

use serde::{Deserialize, Serialize};

/// A term's categories make two to this power choices of coding.
const MOST_VARIABLES_IN_TERM: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// Each of its variables is a target. Without any, y comes as it is.
    pub left: Side,
    pub right: Side,
    pub terms: Vec<Term>,
    /// They are numbered after the terms.
    pub instruments: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub inputs: Vec<Input>,
    pub variables: Vec<Variable>,
}

/// One of the caller's columns. One that serves as numbers and as a category is two inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// Whether it is one whatever it holds.
    pub is_category: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub name: String,
    /// It is the product of these variables of the right side.
    pub variables: Vec<usize>,
    /// Whether it stands after `|`.
    pub is_effect: bool,
    /// Whether the instruments stand in for it.
    pub is_endogenous: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// In postfix order, so that no depth of nesting can overflow a stack.
    pub program: Vec<Operation>,
    pub basis: Basis,
}

/// The columns that a variable's value becomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The value, or a category's dummies.
    Plain,
    /// A category's dummies, but for this level's.
    Reference(String),
    /// The names of its powers, from the first.
    Powers(Vec<String>),
    Spline(Knots),
}

/// What is not given comes from the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Knots {
    /// Of those between the bounds.
    pub count: usize,
    pub inner: Option<Vec<f64>>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Input(usize),
    Constant(f64),
    Unary(Function),
    Binary(Operator),
    /// Compares an input of any kind with a literal.
    Match(usize, Operator, Literal),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Log,
    Log1p,
    Log2,
    Log10,
    Exp,
    Sqrt,
    Abs,
    Negate,
    Square,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
}

/// A value as each kind of column would hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Literal {
    pub level: String,
    pub number: Option<f64>,
    pub days: Option<f64>,
    pub has_zone: bool,
}

impl Formula {
    /// A term for each column.
    pub fn of_columns(names: Vec<String>) -> Self {
        let mut formula = Self::default();
        for (j, name) in names.into_iter().enumerate() {
            let program = vec![Operation::Input(j)];
            let variable = Variable { name: name.clone(), program, basis: Basis::Plain };
            formula.right.variables.push(variable);
            formula.right.inputs.push(Input { name: name.clone(), is_category: false });
            formula.terms.push(Term {
                name,
                variables: vec![j],
                is_effect: false,
                is_endogenous: false,
            });
        }
        formula
    }

    /// Whether it can be worked out, as one from a damaged file may not.
    pub fn is_well_formed(&self) -> bool {
        let is_sound = |term: &Term| {
            let suits = |own: &Variable| !term.is_effect || own.column().is_some();
            let is_known = |&own: &usize| self.right.variables.get(own).is_some_and(suits);
            (1..=MOST_VARIABLES_IN_TERM).contains(&term.variables.len())
                && term.variables.iter().all(is_known)
        };
        self.left.is_well_formed()
            && self.right.is_well_formed()
            && self.left.variables.iter().all(|own| own.basis == Basis::Plain)
            && self.terms.iter().chain(&self.instruments).all(is_sound)
            && self.instruments.iter().all(|own| !own.is_effect && !own.is_endogenous)
            && self.terms.iter().all(|own| !(own.is_effect && own.is_endogenous))
            && self.is_instrumented() != self.instruments.is_empty()
    }

    pub fn is_instrumented(&self) -> bool {
        self.terms.iter().any(|own| own.is_endogenous)
    }

    /// A term, or after those an instrument.
    pub fn term(&self, place: usize) -> &Term {
        self.terms.get(place).unwrap_or_else(|| &self.instruments[place - self.terms.len()])
    }

    /// The terms and then the instruments, each with its place.
    pub fn all_terms(&self) -> impl Iterator<Item = (usize, &Term)> {
        self.terms.iter().chain(&self.instruments).enumerate()
    }

    /// Whether it is in both stages.
    pub fn is_exogenous(&self, place: usize) -> bool {
        self.terms.get(place).is_some_and(|own| !own.is_endogenous)
    }

    /// Whether any category in a term becomes columns of numbers. Otherwise it stays a category.
    pub fn is_product(&self, term: usize) -> bool {
        let has_reference = self.variables_of(term).any(|own| own.reference().is_some());
        let own = self.term(term);
        !own.is_effect && (own.variables.len() > 1 || has_reference || !self.is_exogenous(term))
    }

    /// A prediction reads so many of the right side's inputs. The rest are only instruments.
    pub fn predictors(&self) -> usize {
        let variables = (0..self.terms.len()).flat_map(|term| self.variables_of(term));
        variables.flat_map(Variable::inputs).max().map_or(0, |last| last + 1)
    }

    pub fn variables_of(&self, term: usize) -> impl Iterator<Item = &Variable> + Clone {
        self.term(term).variables.iter().map(|&own| &self.right.variables[own])
    }
}

impl Side {
    fn is_well_formed(&self) -> bool {
        let is_sound = |variable: &Variable| {
            let step = |depth: usize, operation: &Operation| {
                Some(depth.checked_sub(operation.operands())? + 1)
            };
            let has_basis = match &variable.basis {
                Basis::Plain | Basis::Powers(_) => true,
                Basis::Reference(_) => variable.column().is_some(),
                Basis::Spline(own) => own.inner.as_ref().is_none_or(|all| all.len() == own.count),
            };
            has_basis
                && variable.program.iter().try_fold(0, step) == Some(1)
                && variable.inputs().all(|input| input < self.inputs.len())
        };
        self.variables.iter().all(is_sound)
    }
}

impl Variable {
    /// The input that it is, unless anything is computed from that.
    pub fn column(&self) -> Option<usize> {
        match (&self.program[..], &self.basis) {
            (&[Operation::Input(input)], Basis::Plain | Basis::Reference(_)) => Some(input),
            _ => None,
        }
    }

    /// Those that it reads, as often as it does.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.program.iter().filter_map(|operation| match *operation {
            Operation::Input(input) | Operation::Match(input, ..) => Some(input),
            _ => None,
        })
    }

    pub fn reference(&self) -> Option<&str> {
        if let Basis::Reference(level) = &self.basis { Some(level) } else { None }
    }
}

impl Knots {
    pub fn need_data(&self) -> bool {
        (self.count > 0 && self.inner.is_none()) || self.lower.is_none() || self.upper.is_none()
    }
}

impl Operation {
    fn operands(&self) -> usize {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Match(..) => 0,
            Self::Unary(_) => 1,
            Self::Binary(_) => 2,
        }
    }
}
