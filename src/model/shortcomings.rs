//! What to tell the user of an answer, with the remedy that suits the settings.

use super::{Fit, Model, Observer};
use crate::data::{Label, listing};
use crate::descent::StopReason;
use crate::error::Result;
use crate::moments::State;
use crate::settings::{Settings, Solver, Tolerance};
use crate::warning::Warning;

impl Model {
    pub fn warn_of_shortcomings(&self, observer: &dyn Observer) -> Result<()> {
        let (fit, schema) = (self.answer(observer)?, &self.learned()?.schema);
        let quoted = |columns: &[usize], names: Vec<String>| {
            listing(columns.iter().map(|&j| Label::Name(names[j].clone())))
        };
        if let Some(warning) = self.census.as_ref().and_then(|own| own.heavy_loss(self.rows_seen()))
        {
            observer.warn(warning);
        }
        if !fit.leaks.is_empty() {
            observer.warn(Warning::TargetAmongFeatures {
                names: quoted(&fit.leaks, schema.feature_names()),
            });
        }
        for (j, variants) in schema.categories().map(|(j, levels)| (j, levels.variants())) {
            if !variants.is_empty() {
                let groups = listing(variants.iter().map(|group| format!("{group:?}")));
                observer.warn(Warning::LevelVariants {
                    column: schema.feature_label(j).to_string(),
                    groups,
                });
            }
        }
        if !fit.unidentified.is_empty()
            && let Some(rank) = self.rank(observer)?
        {
            let ones = self.idle_ones(observer)?;
            let columns: Vec<_> =
                fit.unidentified.iter().copied().filter(|&j| Some(j) != ones).collect();
            if !columns.is_empty() {
                let names = quoted(&columns, self.coef_names());
                let remedy = if schema.absorbs(&self.settings) {
                    ". The levels' effects absorb a column that never varies within a level. Drop the redundant columns"
                } else {
                    rank_remedy(&self.settings)
                };
                observer.warn(Warning::Rank { rank, features: fit.coef.ncols(), names, remedy });
            }
        }
        if fit.spare_levels > 0 {
            let kept = schema.kept(&self.settings);
            let names = listing(kept.omitted().iter().map(|&j| schema.feature_label(j)));
            observer.warn(Warning::Disconnected { count: fit.spare_levels, names });
        }
        if let Some(count @ 1..) = fit.path.as_ref().map(|path| path.unconverged) {
            observer.warn(Warning::PathConvergence { count });
        }
        if fit.fell_short {
            observer.warn(Warning::Convergence {
                rule: fit.stop_reason.name(),
                steps: fit.losses.len() - 1,
                distance: fit.describe_distance(),
                tol: fit.tol,
                remedy: convergence_remedy(&self.settings, fit),
            });
        }
        Ok(())
    }

    /// The coefficient of a model matrix's own column of ones, if the intercept has made it idle.
    /// That is no fault of the data, so it gets no warning.
    pub(super) fn idle_ones(&self, observer: &dyn Observer) -> Result<Option<usize>> {
        let (learned, fit) = (self.learned()?, self.answer(observer)?);
        let (Some(state), schema) = (
            learned.state.as_ref().and_then(State::ready).filter(|_| self.settings.fit_intercept),
            &learned.schema,
        ) else {
            return Ok(None);
        };
        let terms: Vec<_> = schema.coding(&self.settings).terms().collect();
        let is_ones = |column: usize| state.means[column].hi == 1.0 && state.spread(column) == 0.0;
        Ok(fit
            .unidentified
            .iter()
            .copied()
            .find(|&j| schema.may_be_ones(terms[j].feature) && is_ones(terms[j].state_column)))
    }
}

impl Fit {
    pub(super) fn describe_distance(&self) -> String {
        if self.distance == f64::MAX {
            return "at an unknown distance from the optimum".into();
        }
        format!("at a relative distance of {:.1e} from the optimum", self.distance)
    }
}

fn rank_remedy(settings: &Settings) -> &'static str {
    match (settings.is_penalised(), settings.l1_ratio < 1.0) {
        (false, true) if settings.positive || settings.learning_rate.is_some() => {
            ". Drop the redundant columns, add rows or set alpha"
        }
        (false, true) => {
            ": by default, those of least norm. Drop the redundant columns, add rows or set alpha"
        }
        (false, false) => {
            ". Drop the redundant columns, add rows, or set alpha with an l1_ratio below 1"
        }
        (true, true) => ". Drop the redundant columns, or give them a larger alpha",
        (true, false) => {
            ". A lasso doesn't choose among them: drop the redundant columns, or set l1_ratio below 1"
        }
    }
}

fn convergence_remedy(settings: &Settings, fit: &Fit) -> String {
    let rule = fit.stop_reason.name();
    let is_capped = fit.stop_reason == StopReason::Patience || settings.max_iter.is_some();
    match settings.method() {
        Solver::Sgd if settings.learning_rate.is_some() => {
            "At a fixed rate SGD hovers near the optimum: set learning_rate=\"auto\" to arrive, or tol=None to accept that".into()
        }
        Solver::Auto if matches!(settings.tol, Tolerance::Given(_)) => format!("Raise {rule}, or leave tol at \"auto\""),
        Solver::Auto if is_capped => format!("Raise {rule}, or leave it at None"),
        Solver::Auto => "Raise max_iter, or add a ridge penalty with alpha".into(),
        _ => format!("Raise {rule}, or leave solver and learning_rate at \"auto\""),
    }
}
