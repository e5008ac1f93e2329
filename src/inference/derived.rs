//! The robust errors of a fit whose columns are combinations of another's, as a second stage's are.
//!
//! Its scores are the same combinations of the other's columns, times its own residuals. So the other's
//! pass sums those as one more target, and serves both.

use super::{Covariance, Meat};
use crate::kernels::{Triangle, TwoWord, TwoWordVec};

/// Where a kept column of the derived fit comes from.
#[derive(Clone, Copy)]
pub enum Ancestor {
    /// A kept column of the base.
    Column(usize),
    /// The base's fit to one of its first targets.
    Fitted(usize),
}

/// The base's last targets are those of the `derived` fit.
pub struct Derivation<'a> {
    pub base: &'a Covariance,
    pub derived: &'a Covariance,
    pub ancestors: Vec<Ancestor>,
}

impl Derivation<'_> {
    fn first_target(&self) -> usize {
        self.base.state().targets() - self.derived.state().targets()
    }

    /// Gives the base's pass the derived fit's residuals: those of its line, `less` multiples of the base's own.
    pub fn impose(&self, target: usize, less: &[f64]) {
        let optimum = self.derived.optimum(target);
        let mut coef = TwoWordVec::zeros(self.base.gram().size());
        for (&ancestor, own) in self.ancestors.iter().zip(optimum.coef.iter()) {
            match ancestor {
                Ancestor::Column(j) => coef.set(j, coef.get(j) + own),
                Ancestor::Fitted(k) => coef.add_scaled(own, &self.base.optimum(k).coef),
            }
        }
        self.base.impose(self.first_target() + target, coef, less, optimum.left);
    }

    /// From the base's meat. `None` if it takes a pass of its own: for the errors of listed levels, or to
    /// see which of the base's hidden directions it has.
    pub fn meat(&self, of_base: &Meat) -> Option<Meat> {
        let Self { base, derived, .. } = *self;
        let first = self.first_target();
        // Only residuals that are not all 0 show what one row or cluster decides.
        let has_noise = (0..first).any(|k| base.sigma(k) > 0.0 && !base.is_exact(k));
        let is_imposed = base.optimal_targets().count() == first;
        if !is_imposed || !has_noise || derived.has_listed_levels() {
            return None;
        }
        let mut entries = vec![None; 1 + base.roles().layout.width];
        entries[0] = Some(0);
        for (&ancestor, &place) in self.ancestors.iter().zip(&derived.reduction.kept) {
            if let Ancestor::Column(j) = ancestor {
                entries[1 + base.reduction.kept[j]] = Some(1 + place);
            }
        }
        let products = of_base.products[first..].iter().map(|own| self.products(own)).collect();
        let parameters =
            (of_base.parameters + derived.parameters()).saturating_sub(base.parameters());
        let mut meat = Meat::new(of_base.eliminated.clone(), products, parameters);
        for (cause, direction) in &of_base.hidden {
            let moved = direction.iter().map(|&(entry, step)| Some((entries[entry]?, step)));
            meat.hidden.push((*cause, moved.collect::<Option<_>>()?));
        }
        meat.clusters.clone_from(&of_base.clusters);
        meat.panel = of_base.panel;
        meat.singletons = of_base.singletons;
        meat.clustered_by.clone_from(&of_base.clustered_by);
        meat.without_effects.clone_from(&of_base.without_effects);
        Some(meat)
    }

    /// A centred row of the derived fit, from the base's entries.
    fn row(&self, entry: impl Fn(usize) -> TwoWord) -> Vec<TwoWord> {
        let columns: TwoWordVec = (1..=self.base.gram().size()).map(&entry).collect();
        let combined = self.ancestors.iter().map(|&ancestor| match ancestor {
            Ancestor::Column(j) => columns.get(j),
            Ancestor::Fitted(k) => self.base.optimum(k).coef.dot(&columns),
        });
        [entry(0)].into_iter().chain(combined).collect()
    }

    fn products(&self, of_base: &Triangle) -> Triangle {
        // Each is over its own fit's sigma squared.
        let ratio = self.derived.exact_df / self.base.exact_df;
        let one_side: Vec<_> =
            (0..of_base.columns()).map(|i| self.row(|j| of_base[(i, j)])).collect();
        let size = 1 + self.ancestors.len();
        let rows: Vec<_> = (0..size).map(|i| self.row(|j| one_side[j][i])).collect();
        let mut products = Triangle::zeros(size, size);
        products.update(|i, j, product| *product = rows[i][j] * ratio);
        products
    }
}
