//! The first stage, and the state of the second.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::projection::{Slopes, projected};
use crate::design::{Coding, Kind, Schema};
use crate::error::{Error, Result};
use crate::inference::{Ancestor, Covariance, Derivation, Inference, Meat};
use crate::kernels::Workers;
use crate::settings::Settings;
use crate::solve::{Gram, Reduction, Roles};
use crate::state::State;
use crate::table::{Columns, Label, listing};
use crate::terms::Expansion;

pub struct Stages {
    /// Of the first stage. Its targets are the endogenous columns, and then the model's own.
    pub(super) schema: Schema,
    pub(super) first: Covariance,
    pub first_meat: OnceLock<Meat>,
    /// Among the model's features: those of the first stage, with the instruments last.
    pub(super) exogenous: Vec<usize>,
    pub(super) endogenous: Vec<usize>,
    /// The endogenous columns among the state's numbers.
    pub(super) outcomes: Vec<usize>,
    pub(super) instruments: usize,
    /// For each target.
    pub(super) slopes: Vec<Slopes>,
    pub second: Arc<State>,
}

fn refusal(reason: String) -> Error {
    Error::unavailable("two-stage least squares", reason)
}

fn label_of(expansion: &Expansion, term: usize) -> Label {
    Label::Name(expansion.formula.term(term).name.clone())
}

impl Stages {
    /// `covariance_of` fits a state that has some columns.
    pub fn new(
        schema: &Schema,
        expansion: &Expansion,
        state: &State,
        covariance_of: impl FnOnce(&Schema, Arc<State>) -> Result<Covariance>,
        workers: &Workers,
    ) -> Result<Self> {
        let instruments = expansion.instruments;
        let features = 0..schema.features.count - expansion.spares + instruments;
        let is_endogenous = |&j: &usize| expansion.formula.term(schema.term_of(j)).is_endogenous;
        let (endogenous, exogenous): (Vec<_>, Vec<_>) = features.partition(is_endogenous);
        let labels = |features: &[usize]| {
            features.iter().map(|&j| schema.feature_label(j)).collect::<Vec<_>>()
        };
        if instruments < endogenous.len() || endogenous.is_empty() {
            return Err(refusal(format!(
                "it needs an instrument for each endogenous column, but there are {instruments} for {} ({}); \
                 add instruments, or take a column out of the brackets",
                endogenous.len(),
                listing(labels(&endogenous))
            )));
        }
        let first_schema = Schema {
            features: Columns { count: exogenous.len(), labels: Some(labels(&exogenous)) },
            kinds: exogenous.iter().map(|&j| schema.kind(j).clone()).collect(),
            targets: Columns { count: endogenous.len() + schema.targets.count, labels: None },
            ..Schema::default()
        };
        let is_number = |&j: &usize| !matches!(schema.kind(j), Kind::Category(_));
        let all: Vec<_> = (0..schema.features.count).filter(is_number).collect();
        let numbers = |features: &[usize]| -> Vec<usize> {
            features.iter().filter_map(|j| all.binary_search(j).ok()).collect()
        };
        let regressors = numbers(&exogenous);
        let outcomes = numbers(&endogenous);
        let columns =
            regressors.iter().chain(&outcomes).copied().chain(all.len()..state.numbers.columns());
        let first_state =
            state.copied()?.rearranged(&columns.map(Some).collect::<Vec<_>>(), regressors.len());
        let first = covariance_of(&first_schema, first_state.into())?;

        let terms = exogenous[exogenous.len() - instruments..].iter().map(|&j| schema.term_of(j));
        refuse_absorbed(&first, expansion, &terms.collect::<Vec<_>>())?;
        let slopes = Slopes::of_each(&first, instruments, endogenous.len(), workers)?.map_err(|unidentified| {
            let names = listing(unidentified.into_iter().map(|k| schema.feature_label(endogenous[k])));
            refusal(format!(
                "the instruments can't identify {names}, which the other columns absorb, or which too few of \
                 the instruments are left to move. Add instruments, or drop a column"
            ))
        })?;
        let second = projected(state, &first, &regressors, &outcomes, &slopes, workers)?.into();
        let first_meat = OnceLock::new();
        Ok(Self {
            schema: first_schema,
            first,
            first_meat,
            exogenous,
            endogenous,
            outcomes,
            instruments,
            slopes,
            second,
        })
    }

    /// Where each of the second stage's kept columns stands in the first. `None` unless the two have the
    /// same dummies.
    fn ancestors(&self, roles: &Roles, coding: &Coding) -> Option<Vec<Ancestor>> {
        let dummies = |roles: &Roles| -> Vec<usize> {
            roles.layout.categories.iter().map(|own| own.coefs.len()).collect()
        };
        let first = self.first.roles();
        if roles.eliminated != first.eliminated || dummies(roles) != dummies(first) {
            return None;
        }
        let mut exogenous = 0..self.first.gram().size();
        let ancestor = |place: usize| match self
            .endogenous
            .binary_search(&coding.coefficient(place).feature)
        {
            Ok(k) => Some(Ancestor::Fitted(k)),
            Err(_) => exogenous.next().map(Ancestor::Column),
        };
        roles.kept().into_iter().map(ancestor).collect()
    }

    /// The second stage as the first one's pass for errors can serve it, if it can.
    pub fn derivation<'a>(&'a self, second: &Inference<'a>) -> Option<Derivation<'a>> {
        let ancestors = self.ancestors(second.covariance.roles(), &second.coding)?;
        Some(Derivation { base: &self.first, derived: second.covariance, ancestors })
    }

    /// The first stage, whose last targets then have the second one's residuals if its pass can serve that.
    pub fn first_inference_beside<'a>(&'a self, second: &Inference<'a>) -> Inference<'a> {
        if let Some(derivation) = self.derivation(second) {
            for (target, slopes) in self.slopes.iter().enumerate() {
                derivation.impose(target, &slopes.coef);
            }
        }
        self.first_inference(second.settings)
    }

    /// The second stage's equations. The levels explain as much of a fitted column as of the column itself,
    /// so their effects are known from the first stage.
    pub fn reduction(
        &self,
        roles: Roles,
        coding: &Coding,
        workers: &Workers,
    ) -> Result<(Reduction, Gram)> {
        let Some(ancestors) = self.ancestors(&roles, coding) else {
            return Reduction::new(self.second.clone(), roles, &[], workers);
        };
        let kept = self.first.gram().size();
        let in_first = |ancestor: Ancestor| match ancestor {
            Ancestor::Column(j) => j,
            Ancestor::Fitted(k) => kept + k,
        };
        let targets = (0..self.slopes.len()).map(|target| kept + self.endogenous.len() + target);
        let alike: Vec<_> = ancestors.into_iter().map(in_first).chain(targets).collect();
        let found =
            self.first.reduction.of_alike(self.second.clone(), roles.clone(), &alike, workers)?;
        found.map_or_else(|| Reduction::new(self.second.clone(), roles, &[], workers), Ok)
    }

    /// Whether levels are eliminated, and sums in float64 are enough for what they leave.
    pub fn is_well_conditioned(&self) -> bool {
        self.first.elimination().is_some_and(|own| own.is_well_conditioned)
    }

    pub fn first_inference<'a>(&'a self, settings: &'a Settings) -> Inference<'a> {
        Inference {
            covariance: &self.first,
            coding: Coding::new(&self.schema, settings),
            settings,
            meat: self.first_meat.get(),
        }
    }

    /// Those of the instruments in the first stage, with the intercept at 0.
    pub(super) fn instrument_entries(&self) -> BTreeSet<usize> {
        let width = self.first.roles().layout.width;
        (1 + width - self.instruments..=width).collect()
    }
}

/// Refuses an instrument that adds nothing to the other columns. A category may have some such levels.
/// `terms` has an entry for each of the first stage's last columns.
fn refuse_absorbed(first: &Covariance, expansion: &Expansion, terms: &[usize]) -> Result<()> {
    let kept = first.reduction.kept.len();
    let redundant = first.dependence().redundant(|j| j);
    let is_redundant = |k: usize| redundant.binary_search(&(kept - terms.len() + k)).is_ok();
    let useful: BTreeSet<_> =
        (0..terms.len()).filter(|&k| !is_redundant(k)).map(|k| terms[k]).collect();
    let formula = &expansion.formula;
    let all = formula.terms.len()..formula.terms.len() + formula.instruments.len();
    let names =
        listing(all.filter(|term| !useful.contains(term)).map(|term| label_of(expansion, term)));
    if names.is_empty() {
        return Ok(());
    }
    Err(refusal(format!(
        "the instruments {names} are constant, or the other columns, effects and instruments absorb \
         them; drop them, or replace them"
    )))
}
