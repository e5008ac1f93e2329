//! The words under a table: which errors it has, and the reason for each NaN.

use super::covariance::Covariance;
use super::errors::{Errors, Inference};
use super::meat::{Cause, Meat, Panel};
use super::terms::ReportedTerm;
use crate::settings::Cov;
use crate::state::{Census, Column};
use crate::table::{Label, listing};

/// With fewer, tests reject too often (Cameron and Miller 2015).
const FEW_CLUSTERS: u64 = 20;

/// What a table lacks. The coefficients have the intercept at 0.
pub struct Omissions {
    pub unidentified: Vec<usize>,
    /// Those that have a classical error, but none of this kind.
    pub lost: Vec<usize>,
    pub lacks_f: bool,
}

/// The note, with the names in place of `{}`, if there are any.
fn about(names: impl IntoIterator<Item = impl ToString>, note: &str) -> Option<String> {
    let names = listing(names.into_iter().map(|name| name.to_string()));
    (!names.is_empty()).then(|| note.replacen("{}", &names, 1))
}

/// The places of the float64 columns that the others reproduce to within float32's rounding.
fn dependent_in_float32(covariance: &Covariance) -> Vec<usize> {
    /// Below this variance inflation factor, a column is only short of digits for its offset.
    const LEAST_INFLATION: f64 = 1e6;

    let Covariance { inverse, reduction, .. } = covariance;
    let numbers = &covariance.state().numbers;
    let rounding = |j: usize| match covariance.roles().layout.column(reduction.kept[j]) {
        Column::Number(own) if numbers.epsilons[own] == f64::EPSILON => {
            f64::from(f32::EPSILON) * numbers.root_mean_square(own) * numbers.weight.hi.sqrt()
        }
        _ => 0.0,
    };
    let roundings: Vec<_> = inverse.basis.iter().map(|&j| rounding(j)).collect();
    let is_dependent = |&(place, &j): &(usize, &usize)| {
        let unit_error = inverse.root_variance(place);
        if (unit_error * covariance.total_norm(j)).powi(2) < LEAST_INFLATION {
            return false;
        }
        // The weights of the others that best reproduce it, over the norm of what they leave.
        let weights = inverse.root.transpose() * inverse.root.col(place) / unit_error;
        weights.iter().zip(&roundings).map(|(w, rounding)| w.abs() * rounding).sum::<f64>() >= 1.0
    };
    let basis = inverse.basis.iter().enumerate();
    let mut places: Vec<_> = basis.filter(is_dependent).map(|(_, &j)| reduction.kept[j]).collect();
    places.sort_unstable();
    places
}

impl Inference<'_> {
    pub(super) fn kind(&self) -> String {
        let names = self.meat.map_or(&[][..], |meat| &meat.clustered_by);
        let panel = self.meat.and_then(|meat| meat.panel);
        let rows = self.covariance.state().numbers.rows;
        let lags =
            || panel.map_or_else(|| self.settings.lags_for(rows).unwrap_or(0), |own| own.lags);
        match self.settings.cov {
            Cov::Classical => "classical".into(),
            Cov::Hc1 => "HC1".into(),
            Cov::Hc3 => "HC3".into(),
            Cov::Cluster if names.is_empty() => "clustered".into(),
            Cov::Cluster => format!("clustered by {}", names.join(" and ")),
            Cov::Hac => format!("HAC({})", lags()),
            Cov::Dk => format!("DK({})", lags()),
        }
    }

    pub(super) fn convention(&self) -> String {
        let clusters = self.meat.map_or(&[][..], |meat| &meat.clusters);
        let k = self.meat.map_or(0, |meat| meat.parameters);
        let factor = format!("G/(G - 1) * (n - 1)/(n - K) with K = {k}");
        if let Some(Panel { times, lags }) = self.meat.and_then(|meat| meat.panel) {
            let kind = if self.settings.cov == Cov::Dk {
                "DK (Driscoll-Kraay)"
            } else {
                "HAC (Newey-West) within each group,"
            };
            let factor = factor.replace('G', "T");
            return format!(
                "{kind} with {lags} lags over {times} times, Bartlett weights and the factor {factor}, as in fixest"
            );
        }
        match (self.settings.cov, clusters) {
            (Cov::Hc1, _) => {
                "HC1, robust to heteroskedasticity, with the factor n/(n - k), as Stata's robust"
                    .into()
            }
            (Cov::Hc3, _) => {
                "HC3, robust to heteroskedasticity, with each residual over 1 - leverage".into()
            }
            (Cov::Hac, _) => format!(
                "HAC (Newey-West) with {} lags, Bartlett weights and the factor n/(n - k)",
                self.settings.lags_for(self.covariance.state().numbers.rows).unwrap_or(0)
            ),
            (Cov::Cluster, [count]) => {
                format!("clustered, {count} clusters, with the factor {factor}, as in fixest")
            }
            (Cov::Cluster, [first, second]) => format!(
                "clustered two ways, {first} and {second} clusters, with the factor {factor} and the \
                 smaller G, as in fixest"
            ),
            _ if self.covariance.memory.is_some() => {
                "classical for fading weights: a sandwich under steady noise".into()
            }
            _ => "classical".into(),
        }
    }

    /// Names some coefficients: whole columns, then the intercept, and then levels.
    fn describe(&self, entries: &[usize]) -> [Vec<String>; 2] {
        let places: Vec<_> = entries.iter().filter_map(|entry| entry.checked_sub(1)).collect();
        let [columns, mut others] = self.coding.describe(&places);
        if entries.contains(&0) {
            others.insert(0, Label::Name("intercept".into()).to_string());
        }
        [columns, others]
    }

    /// The place of a model matrix's own column of ones, if the intercept has made it idle.
    fn idle_ones(&self) -> Option<usize> {
        let covariance = self.covariance;
        let constant = covariance.dependence().constant.iter();
        let mut places = constant.map(|&j| covariance.reduction.kept[j]);
        let ones = places.find(|&place| self.coding.is_ones(place, covariance.state()));
        ones.filter(|_| covariance.roles().fit_intercept)
    }

    pub(super) fn notes(
        &self,
        errors: &Errors,
        mut gaps: Omissions,
        census: Option<&Census>,
    ) -> Vec<String> {
        let covariance = self.covariance;
        let ones = self.idle_ones();
        gaps.unidentified.retain(|&entry| Some(entry) != ones.map(|place| 1 + place));
        // Effects are expected to repeat each other, and then the intercept goes with them.
        let count = gaps.unidentified.len();
        gaps.unidentified.retain(|&entry| entry == 0 || !self.coding.is_nuisance(entry - 1));
        let are_expected =
            gaps.unidentified.len() < count && gaps.unidentified.iter().all(|&entry| entry == 0);
        let cause = match covariance.elimination() {
            Some(_) => "absorbed by the levels' effects",
            None => "constant",
        };
        let unidentified = format!(
            "The data cannot identify {{}}: the columns are {cause} or linearly dependent. Drop the \
             redundant ones."
        );
        let mut notes = Vec::new();
        if are_expected {
            notes.push("Some effects or indicators of gaps repeat each other, so they are NaN, as the intercept \
                 may be. That does the other coefficients no harm.".into());
        } else {
            notes.extend(about(self.describe(&gaps.unidentified).concat(), &unidentified));
        }
        notes.extend(about(
            self.coding.describe(ones.as_slice()).concat(),
            "{} is a column of ones, so the intercept stands for it.",
        ));
        notes.extend(about(
            self.coding.describe(&dependent_in_float32(covariance)).concat(),
            "The columns {} are linearly dependent but for rounding as coarse as float32's, so their \
             coefficients may fit only that rounding. If they were once float32, drop one of them.",
        ));
        if let Some(meat) = errors.meat.filter(|_| covariance.df_resid > 0) {
            notes.extend(self.robust_notes(meat, errors.df, &gaps.lost));
        }
        notes.extend(self.level_notes());
        notes.extend(covariance.memory.as_ref().map(|own| {
 format!("With this halflife the rows tell as much as {:.1} of equal weight. The errors take the \
                 noise to be steady, and there is no likelihood.", own.ages.decays.effective_rows())
}));
        let cautions = [
            (
                !covariance.spans_constant(),
                "R-squared and F are uncentred: there is no intercept, and the columns span no constant.",
            ),
            (
                covariance.df_resid == 0,
                "There are no residual degrees of freedom, so no errors. Add rows.",
            ),
            (
                covariance.is_exact(errors.target),
                "The fit is exact to rounding, so the errors measure only that rounding.",
            ),
            (
                gaps.lacks_f,
                "There is no F: these errors can't test all the coefficients at once. Use test() for some of them.",
            ),
            (
                census.is_some_and(|census| census.has_idle_groups),
                "The errors take no account of groups. To cluster by them, refit with cov=\"cluster\". \
                 A column that groups names has no effects unless the formula or categorical has it too.",
            ),
            (
                census.is_none() && covariance.state().numbers.weighted,
                "There is no likelihood: an earlier release kept too little of the weights. Refit to get one.",
            ),
        ];
        notes.extend(cautions.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.into()));
        notes.extend(self.coding.schema.unit_notes());
        notes
    }

    /// The eliminated categories whose levels have no errors.
    pub(super) fn absorbed(&self) -> impl Iterator<Item = impl ToString> {
        let Self { covariance, coding, .. } = self;
        let unlisted = covariance.roles().eliminated.iter().filter(|_| !covariance.lists_levels);
        unlisted.map(|&category| coding.schema.category_label(category))
    }

    fn level_notes(&self) -> Vec<String> {
        let covariance = self.covariance;
        let Some(network) = covariance.elimination().map(|own| &own.network) else {
            return Vec::new();
        };
        let spare = network.spare_levels().len();
        let notes = [
            about(self.absorbed(),
                "The levels of {} are absorbed. Their effects are in coef_, and have no errors.",
            ),
            (spare > 0).then(|| format!(
                "The levels fall into sets that no row links, or repeat each other, so {spare} of their \
                 effects are not identified. The degrees of freedom allow for that."
            )),
            ];
        notes.into_iter().flatten().collect()
    }

    fn robust_notes(&self, meat: &Meat, df: u64, lost: &[usize]) -> Vec<String> {
        const WITHIN_ONE_TIME: &str = "There is no Driscoll-Kraay error for {}: a level or column lies within \
             one time, alone or combined with others, and that time's residuals hide its noise.";
        const REASONS: [(Option<Cause>, &str); 4] = [
            (
                Some(Cause::Leverage),
                "There is no robust error for {}: a row of leverage 1 decides it, and that row's \
                 residual is 0 whatever its noise.",
            ),
            (
                Some(Cause::Cluster),
                "There is no clustered error for {}: a level or column lies within one cluster, alone \
                 or combined with others, and that cluster's residuals hide its noise.",
            ),
            (None, "There is no error for {}: its estimated variance is zero or negative."),
            (
                Some(Cause::Unsaved),
                "There is no error for {}: the saved model has none. Refit to get one.",
            ),
        ];

        if df == 0 && !meat.clusters.is_empty() {
            let note =
                "There is only one cluster, so there are no errors. Cluster by something finer.";
            return vec![note.into()];
        }
        if df == 0 && meat.panel.is_some() {
            return vec![
                "There is only one time, so there are no errors over time. Use cov=\"HC1\".".into(),
            ];
        }
        let is_by_time = self.settings.cov == Cov::Dk;
        // A whole column gets a note of its own, where no list of levels can bury it.
        let mut notes = [Vec::new(), Vec::new()];
        let causes: Vec<_> =
            lost.iter().map(|&entry| (entry, meat.hides(&[(entry, 1.0)]))).collect();
        for (cause, note) in REASONS {
            let note = match cause {
                Some(Cause::Cluster) if is_by_time => WITHIN_ONE_TIME,
                None if self.covariance.memory.is_some() => {
                    "There is no error for {}: the rows that decide it have all but faded."
                }
                _ => note,
            };
            let with_cause = causes.iter().filter(|own| own.1 == cause);
            let mut entries: Vec<_> = with_cause.map(|own| own.0).collect();
            entries.sort_unstable();
            for (notes, names) in notes.iter_mut().zip(self.describe(&entries)) {
                notes.extend(about(names, note));
            }
        }
        let mut notes = notes.concat();
        notes.extend((meat.singletons > 0).then(|| {
            format!(
                "{} row(s) that their own levels fit exactly count neither as rows nor as {} in \
                 these errors.",
                meat.singletons,
                if meat.panel.is_some() { "times" } else { "clusters" }
            )
        }));
        if !meat.clusters.is_empty() && df + 1 < FEW_CLUSTERS {
            notes.push(format!("With only {} clusters, these errors may be too small.", df + 1));
        }
        let has_effects =
            || ReportedTerm::all(&self.coding, self.settings).iter().any(|term| term.is_effect);
        if self.settings.cov == Cov::Hac && meat.panel.is_none() && has_effects() {
            notes.push("These errors take all the rows to be one series. For a panel, refit with each row's series as groups and its time as on.".into());
        }
        if is_by_time && df + 1 < FEW_CLUSTERS {
            notes.push(format!("With only {} times, these errors may be too small.", df + 1));
        }
        let remedy = if self.coding.schema.formula().is_some() {
            "write it after | in the formula"
        } else {
            "list it in categorical too"
        };
        notes.extend(about(meat.without_effects.iter().cloned().map(Label::Name),
            &format!("The model has no effects for {{}}, which only sets the clusters. To add them, {remedy}."),
        ));
        notes
    }
}
