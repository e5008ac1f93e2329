//! Adds a multiple of one column to another, in a state that no longer has their rows.

use super::by_level::State;

/// Both columns are features among the state's numbers.
#[derive(Clone, Copy)]
pub struct Shear {
    pub column: usize,
    pub source: usize,
    pub factor: f64,
}

impl State {
    pub fn shear(&mut self, shears: &[Shear]) {
        for &shear in shears {
            self.shear_once(shear);
        }
    }

    fn shear_once(&mut self, Shear { column, source, factor }: Shear) {
        let numbers = &mut self.numbers;
        let products = &mut numbers.products;
        let mixed = products[(column, source)];
        for j in (0..products.columns()).filter(|&j| j != column) {
            let added = products[(source, j)] * factor;
            products[(column, j)] += added;
        }
        let added = (mixed + products[(column, source)]) * factor;
        products[(column, column)] += added;
        let added = numbers.means[source] * factor;
        numbers.means[column] += added;
        numbers.nonzero[column] = numbers.root_mean_square(column) > 0.0;
        if let Ok([sums, theirs]) = self.levels.sums.get_disjoint_mut([column, source]) {
            sums.add_scaled(factor.into(), theirs);
        }
    }
}
