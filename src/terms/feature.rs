//! One column of a model, as it is made from the inputs.

#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    pub term: usize,
    pub recipe: Recipe,
    /// Whether its coefficient is a difference from a reference level's, or may be one.
    pub is_contrast: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recipe {
    /// The codes of one input, or of several crossed.
    Category(Vec<usize>),
    Product(Vec<Part>),
}

/// One of a constituent's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    pub constituent: Constituent,
    pub index: usize,
}

/// Columns that are worked out together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Constituent {
    /// An input as it is.
    Numbers(usize),
    /// The indicator of an input's gaps.
    Gaps(usize),
    /// An input's dummies.
    Levels(usize),
    /// A variable's columns.
    Basis(usize),
}

impl Constituent {
    /// Its first column, which for most is the only one.
    pub fn part(self) -> Part {
        Part { constituent: self, index: 0 }
    }
}

impl Feature {
    /// None for a category.
    pub fn parts(&self) -> &[Part] {
        if let Recipe::Product(parts) = &self.recipe { parts } else { &[] }
    }

    /// The input of numbers that it is, if nothing is computed from that.
    pub fn column(&self) -> Option<usize> {
        if let [Part { constituent: Constituent::Numbers(input), .. }] = *self.parts() {
            Some(input)
        } else {
            None
        }
    }

    /// Whether it is a product with the dummy of some level, or of some gaps.
    pub fn has_level(&self) -> bool {
        self.parts()
            .iter()
            .any(|part| matches!(part.constituent, Constituent::Gaps(_) | Constituent::Levels(_)))
    }

    /// Whether it is a category, or holds only 0 and 1 as a level's dummy does.
    pub fn is_dummy(&self) -> bool {
        self.parts()
            .iter()
            .all(|part| matches!(part.constituent, Constituent::Gaps(_) | Constituent::Levels(_)))
    }
}
