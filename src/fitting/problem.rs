//! Poses the problem that a plan names: an objective, and the rules that descend on it.

use std::sync::Arc;

use super::findings::{FactoredSystem, Findings, check_magnitudes, rank_of};
use super::optimiser::{AnyOptimiser, EliminatedLevels, Problem};
use super::redundancy::Redundancy;
use crate::descent::{Lockstep, Refined, Reweighted, SmallerSide, Stopping, for_targets};
use crate::design::Coding;
use crate::error::{Error, Result};
use crate::instruments::Stages;
use crate::kernels::{RoundedCholesky, Workers};
use crate::objective::{
    self, Check, Context, Coordinates, FromMoments, FromRows, Huber, Objective, Penalty,
    RowWeights, Squared, SquaredRows, Standardisation,
};
use crate::plan::{MOST_COLUMNS, Method, Plan};
use crate::settings::{Loss, Settings, Solver};
use crate::solve::{Factor, Gram, Reduction, Roles, System};
use crate::state::{Retained, RetainedRows, State};
use crate::table::Rows;

/// Each pairing of a loss with a source of gradients.
pub enum AnyProblem {
    OnState(Problem<FromMoments>),
    OnRows(Problem<SquaredRows>),
    Robust(Problem<FromRows<Huber>>),
    Quantile(Problem<FromRows<Check>>),
}

/// What every problem is posed from.
pub struct Brief<'a> {
    pub settings: &'a Settings,
    pub coding: &'a Coding<'a>,
    pub plan: &'a Plan,
    pub workers: &'a Workers<'a>,
}

impl Brief<'_> {
    /// With `stages`, the state is that of the second.
    pub fn on_state(
        &self,
        state: &Arc<State>,
        stages: Option<&Stages>,
    ) -> Result<Problem<FromMoments>> {
        check_magnitudes(state, self.coding)?;
        let penalty = Penalty::on_moments(self.settings, self.coding, &state.numbers);
        let roles = self.plan.roles_for(state);
        let (reduction, gram) = match stages {
            Some(stages) => stages.reduction(roles, self.coding, self.workers)?,
            None => Reduction::new(state.clone(), roles, penalty.curvature(), self.workers)?,
        };
        self.on_reduction(reduction, gram, penalty, None)
    }

    /// `known` is the float64 factor of the state's centred products.
    fn on_reduction(
        &self,
        reduction: Reduction,
        gram: Gram,
        mut penalty: Penalty,
        known: Option<RoundedCholesky>,
    ) -> Result<Problem<FromMoments>> {
        let Self { settings, coding, plan, workers } = *self;
        let mut known = known.filter(|_| settings.fit_intercept);
        let mut findings = Findings::of_state(&reduction, coding);
        if reduction.elimination.is_some() {
            penalty = penalty.of_columns(&reduction.kept);
        } else if settings.is_penalised() && !penalty.is_smooth() && known.is_some() {
            // At full rank there is one optimum, which spares `ambiguity` its search among the kinks.
            // A new factor would cost more than that search.
            let plain = Factor::reusing(known.take(), System::plain(&gram), workers)?;
            findings.rank = Some(plain.dependence.rank());
        }
        let known = known.filter(|_| !settings.is_penalised());
        let is_standardised = settings.learning_rate.is_none();
        let objective = Objective::on_moments(gram, penalty, is_standardised, known, workers)?;
        let reduction = Arc::new(reduction);
        findings.retained = Some(Retained::State(reduction.state.clone()));
        if let Some(factored) = &objective.factored {
            findings.redundancy = Redundancy::of(&reduction, factored, coding);
        }
        if let Some(factored) = objective.factored.clone().filter(|_| !settings.is_penalised()) {
            findings.rank = Some(reduction.rank_given(factored.factor.dependence.rank()));
            let system = FactoredSystem { reduction: reduction.clone(), factored };
            findings.system = settings.bars_errors().is_none().then_some(system);
        }
        let levels = EliminatedLevels::new(reduction, &objective, plan.lists_levels, workers)?;
        Ok(Problem { objective, rules: None, findings, levels })
    }

    /// The rows have a column for each coefficient. `None` if none of them counts.
    pub fn on_rows(&self, rows: &Rows) -> Result<Option<AnyProblem>> {
        let Self { settings, coding, plan, workers } = *self;
        if let Some(problem) = self.on_smaller_side(rows)? {
            return Ok(Some(AnyProblem::OnRows(problem)));
        }
        if plan.method == Method::OnRows {
            return self.on_rows_alone(rows);
        }
        let mut penalty = None;
        let pose = |state: &State| {
            check_magnitudes(state, coding)?;
            let own = penalty.insert(Penalty::on_moments(settings, coding, &state.numbers));
            let ridge = if plan.roles.eliminated.is_empty() { &[] } else { own.curvature() };
            Ok((plan.roles_for(state), ridge.to_vec()))
        };
        let gathered = Reduction::of_rows(rows, &plan.roles, pose, workers)?;
        let Some(((reduction, gram, known), penalty)) = gathered.zip(penalty) else {
            return Ok(None);
        };
        Ok(Some(match settings.loss {
            Loss::Squared => {
                AnyProblem::OnState(self.on_reduction(reduction, gram, penalty, known)?)
            }
            Loss::Huber => {
                let squared = self.on_reduction(reduction, gram, penalty.clone(), known)?;
                AnyProblem::Robust(self.robust(rows, squared, penalty)?)
            }
            Loss::Quantile => {
                let roles = reduction.roles.clone();
                let squared = self.on_reduction(reduction, gram, penalty.clone(), known)?;
                AnyProblem::Quantile(self.quantile(rows, squared, &roles, penalty)?)
            }
        }))
    }

    fn robust(
        &self,
        rows: &Rows,
        squared: Problem<FromMoments>,
        penalty: Penalty,
    ) -> Result<Problem<FromRows<Huber>>> {
        let loss =
            |weights: &_, coordinates: &mut _| Huber::new(rows, weights, coordinates, self.workers);
        let mut problem = self.with_loss(rows, squared, penalty, loss)?;
        let eliminated =
            if problem.levels.is_some() { &self.plan.roles.eliminated[..] } else { &[] };
        let rule = || Reweighted::eliminating(eliminated.to_vec());
        problem.rules =
            (self.settings.method() == Solver::Auto).then(|| for_targets(rows.y.columns(), rule));
        Ok(problem)
    }

    fn quantile(
        &self,
        rows: &Rows,
        squared: Problem<FromMoments>,
        roles: &Roles,
        penalty: Penalty,
    ) -> Result<Problem<FromRows<Check>>> {
        let dependence = squared.objective.factored.as_ref().map(|own| &own.factor.dependence);
        let mut basis = dependence.filter(|own| !own.is_empty()).map(|own| own.basis.clone());
        if let Some(own) = &mut basis {
            own.sort_unstable();
        }
        let quantiles =
            (0..rows.y.columns()).map(|target| self.settings.quantiles.of_target(target)).collect();
        let loss = |weights: &_, coordinates: &mut Coordinates| {
            coordinates.centre_on_medians(rows, weights, self.workers)?;
            Ok(Check { quantiles })
        };
        let stopping = Stopping::new(self.settings, true);
        let tol = stopping.stops_when_close.then_some(stopping.tol);
        let steps = Lockstep::rules(rows.y.columns(), roles, basis.as_deref(), tol);
        Ok(Problem { rules: Some(steps), ..self.with_loss(rows, squared, penalty, loss)? })
    }

    /// The `squared` problem on the same rows tells their rank and their scales.
    fn with_loss<L: objective::Loss>(
        &self,
        rows: &Rows,
        squared: Problem<FromMoments>,
        penalty: Penalty,
        loss: impl FnOnce(&RowWeights, &mut Coordinates) -> Result<L>,
    ) -> Result<Problem<FromRows<L>>> {
        let Self { settings, plan, workers, .. } = *self;
        let Problem { objective: squared, mut findings, levels, .. } = squared;
        // A robust fit keeps no state, so its rank and its means can't wait to be asked for.
        if let Some(Retained::State(state)) = findings.retained.take() {
            let means = state.numbers.means.iter().take(plan.roles.layout.width);
            findings.means.get_or_insert_with(|| means.map(|mean| mean.hi).collect());
            if findings.rank.is_none() {
                findings.rank = Some(rank_of(state, plan, workers)?);
            }
        }
        let weights = Arc::new(RowWeights::of_values(rows.screen_again(workers)?));
        let (standardisation, factored) = match levels {
            Some(_) => {
                (Standardisation::of_rows(rows, &weights, settings.fit_intercept, workers)?, None)
            }
            None => (
                Standardisation::of_gram(&squared.source.gram),
                Some(squared.factor_of_uncovered(workers)?),
            ),
        };
        let mut coordinates = Coordinates::new(standardisation, settings.learning_rate.is_none());
        let source = FromRows { loss: loss(&weights, &mut coordinates)?, weights };
        let objective = Objective::new(source, coordinates, penalty, factored);
        Ok(Problem {
            rules: None,
            objective,
            findings,
            levels: levels.map(EliminatedLevels::among_the_descents_columns),
        })
    }

    fn on_rows_alone(&self, rows: &Rows) -> Result<Option<AnyProblem>> {
        let Self { settings, coding, workers, .. } = *self;
        let weights = Arc::new(RowWeights::new(rows, workers)?);
        if weights.live == 0 {
            return Ok(None);
        }
        let standardisation =
            Standardisation::of_rows(rows, &weights, settings.fit_intercept, workers)?;
        let findings = Findings::of_rows(
            rows,
            &weights,
            &standardisation,
            settings.fit_intercept,
            coding,
            workers,
        )?;
        let penalty = Penalty::on_rows(settings, coding, rows, &weights, workers)?;
        let mut coordinates = Coordinates::new(standardisation, settings.learning_rate.is_none());
        Ok(Some(match settings.loss {
            Loss::Squared => {
                let source = FromRows { weights, loss: Squared };
                AnyProblem::OnRows(Problem::new(
                    Objective::new(source, coordinates, penalty, None),
                    findings,
                ))
            }
            Loss::Quantile => {
                let reason = format!(
                    "it takes at most {MOST_COLUMNS} columns and levels beside the largest category; use fewer, or loss=\"huber\""
                );
                return Err(Error::unavailable("loss=\"quantile\"", reason));
            }
            Loss::Huber => {
                let source = FromRows {
                    loss: Huber::new(rows, &weights, &mut coordinates, workers)?,
                    weights,
                };
                AnyProblem::Robust(Problem::new(
                    Objective::new(source, coordinates, penalty, None),
                    findings,
                ))
            }
        }))
    }

    /// `None` leaves a short table to the plan's method, which settles any doubt about its rank.
    fn on_smaller_side(&self, rows: &Rows) -> Result<Option<Problem<SquaredRows>>> {
        let Self { settings, plan, workers, .. } = *self;
        if !plan.is_short(settings, rows) {
            return Ok(None);
        }
        let Some(AnyProblem::OnRows(mut problem)) = self.on_rows_alone(rows)? else {
            return Ok(None);
        };
        let Problem { objective, findings, rules, .. } = &mut problem;
        let Some(retained) =
            (findings.rows > 1).then(|| RetainedRows::of(rows)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let retained = Arc::new(retained);
        let has_state = plan.method == Method::OnState;
        findings.retained = has_state.then(|| Retained::Rows(retained.clone()));
        if objective.penalty.is_smooth() {
            let cx = Context { rows: Some(rows), workers };
            let Some(side) = SmallerSide::new(retained, objective, cx)? else { return Ok(None) };
            findings.rank = side.rank(settings.fit_intercept).filter(|_| has_state);
            let side = Arc::new(side);
            *rules =
                Some(for_targets(objective.coordinates.targets(), || Refined::new(side.clone())));
        }
        Ok(Some(problem))
    }
}

impl AnyProblem {
    pub fn start(self, settings: &Settings, cx: Context) -> Result<Box<dyn AnyOptimiser>> {
        let seed = super::optimiser::seed(settings)?;
        Ok(match self {
            Self::OnState(problem) => Box::new(problem.start(settings, seed, cx)?),
            Self::OnRows(problem) => Box::new(problem.start(settings, seed, cx)?),
            Self::Robust(problem) => Box::new(problem.start(settings, seed, cx)?),
            Self::Quantile(problem) => Box::new(problem.start(settings, seed, cx)?),
        })
    }
}
