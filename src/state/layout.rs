//! Which number or level each coefficient belongs to.

use std::ops::Range;

use crate::table::Table;

/// One of a state's features. The levels of all its categories are numbered in one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Number(usize),
    Level(usize),
}

/// The coefficients are in X's order, with each category's in one run.
#[derive(Clone, Debug)]
pub struct Layout {
    pub width: usize,
    pub categories: Vec<Placement>,
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub coefs: Range<usize>,
    pub levels: Range<usize>,
}

impl Placement {
    /// Whether its first level has no coefficient.
    pub fn has_baseline(&self) -> bool {
        self.coefs.len() < self.levels.len()
    }

    pub fn levels_with_coefs(&self) -> Range<usize> {
        self.levels.end - self.coefs.len()..self.levels.end
    }

    /// Each coefficient's place, with its level.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        self.coefs.clone().zip(self.levels_with_coefs())
    }
}

impl Layout {
    pub fn plain(width: usize) -> Self {
        Self { width, categories: Vec::new() }
    }

    /// That of a table with a column for each coefficient.
    pub fn of(x: &Table) -> Self {
        let mut layout = Self::plain(x.columns());
        for category in x.encoding.iter().flat_map(|encoding| &encoding.categories) {
            layout.push(category.columns.clone(), category.levels());
        }
        layout
    }

    pub fn push(&mut self, coefs: Range<usize>, levels: usize) {
        let first = self.levels();
        self.categories.push(Placement { coefs, levels: first..first + levels });
    }

    /// Those that have a coefficient. A state may have spares after them.
    pub fn numbers(&self) -> usize {
        self.width - self.categories.iter().map(|own| own.coefs.len()).sum::<usize>()
    }

    /// How many there are in all the categories.
    pub fn levels(&self) -> usize {
        self.categories.last().map_or(0, |category| category.levels.end)
    }

    /// Those of each category.
    pub fn level_ranges(&self) -> Vec<Range<usize>> {
        self.categories.iter().map(|own| own.levels.clone()).collect()
    }

    pub fn category_at(&self, place: usize) -> Option<usize> {
        let before = self.categories.partition_point(|category| category.coefs.end <= place);
        self.categories.get(before).filter(|own| own.coefs.contains(&place)).map(|_| before)
    }

    pub fn column(&self, place: usize) -> Column {
        let before = self.categories.partition_point(|category| category.coefs.end <= place);
        match self.categories.get(before) {
            Some(own) if own.coefs.contains(&place) => {
                Column::Level(own.levels.end - (own.coefs.end - place))
            }
            _ => {
                let dummies: usize = self.categories[..before].iter().map(|c| c.coefs.len()).sum();
                Column::Number(place - dummies)
            }
        }
    }

    /// The places of the coefficients outside some categories, which must be in order.
    pub fn places_without(&self, categories: &[usize]) -> Vec<usize> {
        let mut places = Vec::new();
        let mut next = 0;
        for coefs in categories.iter().map(|&category| &self.categories[category].coefs) {
            places.extend(next..coefs.start);
            next = coefs.end;
        }
        places.extend(next..self.width);
        places
    }
}
