//! From a state to the normal equations that are solved, and from their solution back to every
//! coefficient. Large categories are eliminated. The others become columns.

use std::sync::Arc;

use super::elimination::{Draft, Elimination, Known};
use super::factor::Workspace;
use super::factored::Factored;
use super::gram::Gram;
use super::iterative::FULL;
use super::network::Network;
use super::ties::parts_for;
use crate::error::{Result, require_memory};
use crate::kernels::{TwoWord, TwoWordVec, Workers, vectorised};
use crate::state::{Column, ConnectedSets, Layout, LevelSums, Moments, State};
use crate::table::Rows;

/// Which of a state's columns are kept in its equations, and which are eliminated.
#[derive(Clone)]
pub struct Roles {
    pub layout: Layout,
    /// Categories, in order. Unless there is an intercept, the first without a ridge must have no baseline.
    pub eliminated: Vec<usize>,
    pub fit_intercept: bool,
}

/// Coefficients with an intercept, or a move of them.
#[derive(Clone, Default)]
pub struct Line {
    pub coef: TwoWordVec,
    pub intercept: TwoWord,
}

pub struct Reduction {
    pub state: Arc<State>,
    pub roles: Roles,
    /// The places of the coefficients that the equations are for.
    pub kept: Vec<usize>,
    pub elimination: Option<Elimination>,
    /// For each pair of categories that has more than one.
    pub sets: Vec<ConnectedSets>,
}

impl Roles {
    pub fn plain(width: usize, fit_intercept: bool) -> Self {
        Self { layout: Layout::plain(width), eliminated: Vec::new(), fit_intercept }
    }

    pub fn kept(&self) -> Vec<usize> {
        self.layout.places_without(&self.eliminated)
    }

    pub fn is_eliminated(&self, place: usize) -> bool {
        self.layout.category_at(place).is_some_and(|category| self.eliminated.contains(&category))
    }
}

impl Reduction {
    /// `ridge` has an entry for each coefficient, or none at all. Only the eliminated levels' go
    /// into the equations.
    pub fn new(
        state: Arc<State>,
        roles: Roles,
        ridge: &[f64],
        workers: &Workers,
    ) -> Result<(Self, Gram)> {
        Self::keeping(roles.kept(), state, roles, ridge, workers)
    }

    /// The same with only some of the coefficients that are not eliminated.
    pub fn keeping(
        kept: Vec<usize>,
        state: Arc<State>,
        roles: Roles,
        ridge: &[f64],
        workers: &Workers,
    ) -> Result<(Self, Gram)> {
        Self::unreduced(kept, state, roles).reduced(ridge, None, workers)
    }

    pub(super) fn unreduced(kept: Vec<usize>, state: Arc<State>, roles: Roles) -> Self {
        let sets = state.levels.connected_sets();
        Self { state, roles, kept, elimination: None, sets }
    }

    /// If the state's sums are of rounded terms, its `rows` are given, to be summed again if need be.
    pub(super) fn reduced(
        mut self,
        ridge: &[f64],
        rows: Option<&Rows>,
        workers: &Workers,
    ) -> Result<(Self, Gram)> {
        let Roles { layout, eliminated, fit_intercept } = &self.roles;
        let size = self.kept.len() + self.state.targets();
        require_memory(Moments::working_bytes(self.kept.len(), size, 0))?;
        if eliminated.is_empty() {
            if let Some(rows) = rows
                && !self.state.is_well_conditioned(layout, *fit_intercept, workers)?
            {
                self.state = Arc::new(self.state.gather_exactly(rows, workers)?);
            }
            let gram = Gram::on_threads(
                &*self.state.select(layout, &self.kept)?,
                *fit_intercept,
                workers,
            )?;
            return Ok((self, gram));
        }
        let with_ridge = |&category: &usize| {
            let own = ridge.get(layout.categories[category].coefs.clone());
            (category, own.and_then(<[f64]>::first).copied().unwrap_or(0.0))
        };
        let columns: Vec<_> = self.columns().collect();
        let has_dummies = columns.iter().any(|column| matches!(column, Column::Level(_)));
        let members: Vec<_> = eliminated.iter().map(with_ridge).collect();
        let plain: Vec<_> = members.iter().filter(|own| own.1 == 0.0).map(|own| own.0).collect();
        let known = self.known_effects(&plain, |_| Known::Nothing)?;
        let unknown = known.iter().filter(|own| matches!(own, Known::Nothing)).count();
        let first = self.state.clone();
        let connect = || Network::new(first.clone(), members.clone(), &self.sets, unknown, workers);
        let sum = || Ok((first.moments_of(&columns)?, first.sums_by_level(&columns)?));
        let is_long = has_dummies && parts_for(first.levels.links.len()) > 1;
        let (network, (mut totals, mut sums)) = workers.join_if(is_long, connect, sum)?;
        let mut draft = Draft::new(network, &totals, &sums, known, &self.implied(), workers)?;
        let second;
        if let Some(rows) = rows.filter(|_| !draft.is_well_conditioned) {
            // The levels' weights and links are exact either way, so their equations still hold.
            second = Arc::new(first.gather_exactly(rows, workers)?);
            self.state = second.clone();
            draft.network.state = second.clone();
            totals = second.moments_of(&columns)?;
            sums = second.sums_by_level(&columns)?;
        }
        let (elimination, gram) = draft.finish(&totals, &sums, *fit_intercept, workers)?;
        self.elimination = Some(elimination);
        Ok((self, gram))
    }

    /// Of a state with the same levels, whose kept columns and targets have the effects of some of
    /// this one's. Both must eliminate the same categories. `None` if that is none.
    pub fn of_alike(
        &self,
        state: Arc<State>,
        roles: Roles,
        alike: &[usize],
        workers: &Workers,
    ) -> Result<Option<(Self, Gram)>> {
        let Some(known) = self.elimination.as_ref() else {
            return Ok(None);
        };
        let mut reduction = Self {
            state: state.clone(),
            kept: roles.kept(),
            roles,
            elimination: None,
            sets: self.sets.clone(),
        };
        let columns: Vec<_> = reduction.columns().collect();
        let totals = state.moments_of(&columns)?;
        let sums = state.sums_by_level(&columns)?;
        let mut network = known.network.clone();
        network.state = state.clone();
        let plain: Vec<_> = network.without_ridge().map(|own| own.category).collect();
        let effects = reduction
            .known_effects(&plain, |j| Known::Rounded(known.effects[alike[j]].hi.clone()))?;
        let draft = Draft::new(network, &totals, &sums, effects, &reduction.implied(), workers)?;
        let (elimination, gram) =
            draft.finish(&totals, &sums, reduction.roles.fit_intercept, workers)?;
        reduction.elimination =
            Some(Elimination { of_baselines: known.of_baselines.clone(), ..elimination });
        Ok(Some((reduction, gram)))
    }

    /// For each kept column and then each target. The `plain` categories, which are eliminated without
    /// a ridge, may give a dummy exactly. `otherwise` gives the rest.
    fn known_effects(
        &self,
        plain: &[usize],
        otherwise: impl Fn(usize) -> Known,
    ) -> Result<Vec<Known>> {
        let count = self.kept.len() + self.state.targets();
        require_memory(LevelSums::working_bytes(self.state.levels.count(), count))?;
        let of_column = |j: usize| {
            let Some(Column::Level(level)) =
                self.kept.get(j).map(|&at| self.roles.layout.column(at))
            else {
                return otherwise(j);
            };
            let exact =
                plain.iter().find_map(|&own| self.state.dummy_as_effects(level, own, &self.sets));
            exact.map_or_else(|| otherwise(j), Known::Exact)
        };
        Ok((0..count).map(of_column).collect())
    }

    /// Those of the kept coefficients.
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.kept.iter().map(|&place| self.roles.layout.column(place))
    }

    /// Among the kept columns, the commonest level of each category that has them all. The others give it.
    fn implied(&self) -> Vec<usize> {
        let weights = &self.state.levels.weights.hi;
        let whole = self.roles.layout.categories.iter().filter(|own| !own.has_baseline());
        let commonest = whole
            .filter_map(|own| own.pairs().max_by(|a, b| weights[a.1].total_cmp(&weights[b.1])));
        commonest.filter_map(|(place, _)| self.kept.binary_search(&place).ok()).collect()
    }

    /// That of all the columns, centred if there is an intercept, given that of the equations.
    pub fn rank_given(&self, rank: usize) -> usize {
        let of_levels = self.elimination.as_ref().map_or(0, |own| own.network.rank);
        rank + of_levels.saturating_sub(usize::from(self.roles.fit_intercept))
    }

    /// Every coefficient, given the kept ones: for a target, or for a move that the levels then undo
    /// as far as they can.
    pub fn expand(&self, kept: Line, target: Option<usize>) -> Line {
        let Some(elimination) = &self.elimination else { return kept };
        let mut line = self.scattered(&kept);
        let effects = elimination.effects_given(&kept.coef, target);
        self.add_effects(&self.roles.eliminated, &effects, &mut line);
        line
    }

    /// The line whose weighted predictions have these sums: times each column, and by themselves. The
    /// equations must have no ridge.
    pub fn solve(&self, factored: &Factored, sums: &Line, workers: &Workers) -> Result<Line> {
        let gram = &factored.gram;
        let total = sums.intercept;
        let mut by_level = TwoWordVec::zeros(self.state.levels.count());
        for own in
            self.roles.eliminated.iter().map(|&category| &self.roles.layout.categories[category])
        {
            let others: TwoWord = own.coefs.clone().map(|place| sums.coef.get(place)).sum();
            by_level.set(own.levels.start, total - others);
            own.pairs().for_each(|(place, level)| by_level.set(level, sums.coef.get(place)));
        }
        let centred = |(j, &place): (usize, &usize)| {
            let of_levels = self
                .elimination
                .as_ref()
                .map_or(TwoWord::ZERO, |own| own.effects[j].dot(&by_level));
            sums.coef.get(place) - gram.centre.get(j) * total - of_levels
        };
        let mut coef: TwoWordVec = self.kept.iter().enumerate().map(centred).collect();
        factored.factor.solve(factored.system(), &mut coef, &mut Workspace::default());
        let intercept = -coef.dot(&gram.centre);
        let Some(Elimination { network, .. }) = &self.elimination else {
            let mean = if gram.is_centred { total / gram.weight } else { TwoWord::ZERO };
            return Ok(Line { coef, intercept: intercept + mean });
        };
        let mut line = self.expand(Line { coef, intercept }, None);
        let effects = network.solve(&[by_level.rounded()], FULL, workers)?.remove(0);
        self.add_effects(&self.roles.eliminated, &effects.into_iter().collect(), &mut line);
        Ok(line)
    }

    /// The kept coefficients in their places, with 0 for the others.
    pub fn scattered(&self, kept: &Line) -> Line {
        let mut coef = TwoWordVec::zeros(self.roles.layout.width);
        for (&place, value) in self.kept.iter().zip(kept.coef.iter()) {
            coef.set(place, value);
        }
        Line { coef, intercept: kept.intercept }
    }

    /// Adds to a line the effects of some categories' levels, each measured from its baseline.
    pub fn add_effects(&self, categories: &[usize], effects: &TwoWordVec, line: &mut Line) {
        let placements = &self.roles.layout.categories;
        for own in categories.iter().map(|&category| &placements[category]) {
            let baseline =
                if own.has_baseline() { effects.get(own.levels.start) } else { TwoWord::ZERO };
            line.intercept += baseline;
            let levels = own.levels_with_coefs();
            let effects = effects.head(levels.end).tail(levels.start);
            let highs = &mut line.coef.hi[own.coefs.clone()];
            let lows = &mut line.coef.lo[own.coefs.clone()];
            vectorised(
                #[inline(always)]
                || {
                    for ((hi, lo), effect) in highs.iter_mut().zip(lows).zip(effects.iter()) {
                        TwoWord { hi: *hi, lo: *lo } =
                            TwoWord { hi: *hi, lo: *lo } + (effect - baseline);
                    }
                },
            );
        }
        if let Some(category) = self.stand_in_for_intercept() {
            let constant = std::mem::take(&mut line.intercept);
            for place in placements[category].coefs.clone() {
                line.coef.set(place, line.coef.get(place) + constant);
            }
        }
    }

    /// Without an intercept, the category whose levels take the constant.
    fn stand_in_for_intercept(&self) -> Option<usize> {
        if self.roles.fit_intercept {
            return None;
        }
        match &self.elimination {
            Some(elimination) => elimination.network.first_without_ridge(),
            None => (!self.roles.layout.categories.is_empty()).then_some(0),
        }
    }
}
