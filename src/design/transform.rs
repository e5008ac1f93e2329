//! Learns how the features come from the caller's columns, and adds that up over parts of the rows.

use std::ops::Range;
use std::sync::Arc;

use super::schema::{Kind, Schema, Transform};
use crate::error::{Error, Result};
use crate::formula::{Basis, Formula};
use crate::kernels::Workers;
use crate::label::Label;
use crate::settings::{Missing, Reading, Settings};
use crate::state::{Moments, State};
use crate::table::{Batch, Columns, Field, Levels, Rows, Table};
use crate::terms::{Expansion, Feature, Inputs, Profile, Profiles, Spline, Weigh, check_kinds};

pub(super) const IN_PARTS: &str = "learning in parts";

/// A formula's names for its inputs, in which a column that serves twice has two.
fn columns_of(formula: &Formula) -> Columns {
    let inputs = &formula.right.inputs;
    let as_given = inputs.iter().filter(|own| !own.is_category).map(|own| &own.name);
    let as_given: std::collections::HashSet<_> = as_given.collect();
    let names = inputs.iter().map(|own| {
        let is_twin = own.is_category && as_given.contains(&own.name);
        Label::Name(if is_twin { format!("C({})", own.name) } else { own.name.clone() })
    });
    Columns { count: inputs.len(), labels: Some(names.collect()) }
}

/// Refuses a formula whose columns depend on all the rows.
pub fn require_parts(what: &'static str, formula: &Formula) -> Result<()> {
    for variable in &formula.right.variables {
        if matches!(&variable.basis, Basis::Spline(knots) if knots.need_data()) {
            let reason = format!(
                "{} takes its knots or bounds from all the rows. Give them in the formula, as in \
                 bs(x, knots=[30, 41], lower_bound=18, upper_bound=64), or call fit on rows in memory",
                Label::Name(variable.name.clone())
            );
            return Err(Error::unavailable(what, reason));
        }
    }
    Ok(())
}

impl Transform {
    /// Without a formula, each of the `inputs` is a term. Their levels are the profiles'.
    pub fn new(
        mut inputs: Schema,
        formula: Option<Arc<Formula>>,
        profiles: Profiles,
        mut splines: Vec<Option<Spline>>,
        settings: &Settings,
    ) -> Result<Self> {
        let kind = |j: usize| match &profiles.inputs[j].levels {
            Some(levels) => Kind::Category(levels.clone()),
            None => inputs.kind(j).clone(),
        };
        inputs.kinds = (0..inputs.features.count).map(kind).collect();
        let is_written = formula.is_some();
        let formula = formula.unwrap_or_else(|| Formula::of_columns(inputs.feature_names()).into());
        splines.resize(formula.right.variables.len(), None);
        let expansion = Expansion::new(formula, profiles, splines, settings)?.into();
        Ok(Self { inputs, expansion, is_written })
    }

    /// `None` if no row counts.
    pub(super) fn learn(
        settings: &Settings,
        given: &Batch,
        earlier: Option<&Self>,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let x = &given.x;
        let mut schema =
            Schema { kinds: x.fields.iter().map(Kind::of).collect(), ..Schema::of(given) };
        if let Some(formula) = &given.formula {
            check_kinds(&formula.right, x, false)?;
            schema.features = columns_of(formula);
        }
        let formula = given.formula.clone();
        let formula = formula.unwrap_or_else(|| Formula::of_columns(schema.feature_names()).into());
        let known = earlier.map_or(&schema, |earlier| &earlier.inputs);
        let listed =
            known.features.labelled_by(&schema.features).positions(&settings.categorical)?;
        let is_category = |j: usize| {
            let has_levels = |own: &&Schema| matches!(own.kind(j), Kind::Category(_));
            formula.right.inputs[j].is_category
                || listed.contains(&j)
                || [&schema, known].iter().any(has_levels)
        };
        let is_category: Vec<_> = (0..x.columns()).map(is_category).collect();
        let kind = |j: usize| {
            if is_category[j] {
                Kind::Category(Levels::unlisted().into())
            } else {
                schema.kind(j).clone()
            }
        };
        schema.kinds = (0..x.columns()).map(kind).collect();
        // A gap among plain rows is for a later pass to refuse.
        let weigh = &|range: Range<usize>| {
            if rows.is_plain() {
                Ok(vec![1.0; range.len()])
            } else {
                rows.screen_with_levels(range)
            }
        };
        let fills = (settings.missing == Missing::Fill).then(Arc::default);
        let inputs = Inputs { table: x, fills };
        let exponent = rows.weight_exponent;
        let Some(profiles) =
            Profiles::of(&formula, &inputs, &is_category, weigh, exponent, workers)?
        else {
            return Ok(None);
        };
        if let Some(earlier) = earlier {
            return earlier.grown(&schema, &profiles, settings).map(Some);
        }
        let spline = |variable| Spline::of(variable, &Inputs::unfilled(x), weigh, workers);
        let splines = formula.right.variables.iter().map(spline).collect::<Result<_>>()?;
        Self::new(schema, given.formula.clone(), profiles, splines, settings).map(Some)
    }

    /// With `is_own`, the rows are among those that it has seen.
    pub(super) fn features<'a>(
        &self,
        x: &'a Table<'a>,
        reading: Reading,
        is_own: bool,
        weigh: Weigh,
        workers: &Workers,
    ) -> Result<Table<'a>> {
        let expansion = &self.expansion;
        check_kinds(&expansion.formula.right, x, false)?;
        let fills = (reading.missing == Missing::Fill).then(|| expansion.profiles.means().into());
        let mut table =
            expansion.table(Inputs { table: x, fills }, reading.unseen, is_own, weigh, workers)?;
        table.labels = Some(expansion.labels());
        for (field, feature) in table.fields.iter_mut().zip(&expansion.features) {
            if self.is_date(feature) {
                *field = Field::Date;
            }
        }
        Ok(table)
    }

    /// The user's own formula.
    pub fn formula(&self) -> Option<&Arc<Formula>> {
        self.is_written.then_some(&self.expansion.formula)
    }

    fn is_date(&self, feature: &Feature) -> bool {
        feature.column().is_some_and(|input| *self.inputs.kind(input) == Kind::Date)
    }

    fn with(&self, inputs: Schema, profiles: Profiles, settings: &Settings) -> Result<Self> {
        Self::new(
            inputs,
            self.formula().cloned(),
            profiles,
            self.expansion.splines.clone(),
            settings,
        )
    }

    /// The inputs, where those that have had only gaps are of the kinds that other rows show.
    pub(super) fn inputs_beside(&self, x: &Table) -> Schema {
        settled(&self.inputs, &self.expansion.profiles, |j| Kind::of(x.field(j)))
    }

    /// With more rows, whose inputs are in the same order.
    fn grown(&self, inputs: &Schema, profiles: &Profiles, settings: &Settings) -> Result<Self> {
        require_parts(IN_PARTS, &self.expansion.formula)?;
        let ours = settled(&self.inputs, &self.expansion.profiles, |j| inputs.kind(j).clone());
        let theirs = settled(inputs, profiles, |j| ours.kind(j).clone());
        self.with(ours.joined(&theirs, |j| j)?, self.expansion.profiles.joined(profiles), settings)
    }

    /// Of the rows of both, where input j is the other's `order(j)`.
    fn joined(
        &self,
        other: &Self,
        order: &dyn Fn(usize) -> usize,
        settings: &Settings,
    ) -> Result<Self> {
        let places = || (0..self.inputs.features.count).map(order);
        let theirs = &other.inputs;
        let labels =
            theirs.features.labels.as_ref().map(|own| places().map(|j| own[j].clone()).collect());
        let inputs = Schema {
            features: Columns { labels, ..theirs.features },
            kinds: places().map(|j| theirs.kind(j).clone()).collect(),
            zones: places().map(|j| theirs.zones.get(j).copied().flatten()).collect(),
            ..theirs.clone()
        };
        let profiles = &other.expansion.profiles;
        let profiles = Profiles {
            inputs: places().map(|j| profiles.inputs[j].clone()).collect(),
            ..*profiles
        };
        self.grown(&inputs, &profiles, settings)
    }
}

fn settled(inputs: &Schema, profiles: &Profiles, elsewhere: impl Fn(usize) -> Kind) -> Schema {
    let kind = |j: usize| {
        if profiles.inputs[j].is_empty() { elsewhere(j) } else { inputs.kind(j).clone() }
    };
    Schema { kinds: (0..inputs.features.count).map(kind).collect(), ..inputs.clone() }
}

impl Schema {
    /// The same rows with the features of a transform that has seen them, and perhaps more. Its input
    /// j is this one's `order(j)`.
    fn under(&self, transform: &Arc<Transform>, order: &dyn Fn(usize) -> usize) -> Result<Self> {
        let Some(own) = &self.transform else { return Ok(self.clone()) };
        let expansion = &transform.expansion;
        let kind = |(j, place): (usize, Option<usize>)| match (expansion.crossed_in(j), place) {
            (None, _) if transform.is_date(&expansion.features[j]) => Kind::Date,
            (None, _) => Kind::Number,
            (Some(_), Some(place)) => self.kind(place).clone(),
            (Some(_), None) => Kind::Category(Levels::of_gaps().into()),
        };
        let places = expansion.places_in(&own.expansion, order)?;
        Ok(Self {
            features: Columns { count: places.len(), labels: Some(expansion.labels()) },
            kinds: places.into_iter().enumerate().map(kind).collect(),
            zones: Vec::new(),
            targets: self.targets.clone(),
            flat_target: self.flat_target,
            transform: Some(transform.clone()),
        })
    }

    /// The columns of rows that were learned `before`, under settings that may give other products a
    /// coefficient.
    pub fn recoded(&self, before: &Settings, settings: &Settings) -> Result<Self> {
        let has_changed =
            before.alpha != settings.alpha || before.fit_intercept != settings.fit_intercept;
        let Some(transform) = self.transform.as_ref().filter(|_| has_changed) else {
            return Ok(self.clone());
        };
        let transform = transform.with(
            transform.inputs.clone(),
            transform.expansion.profiles.clone(),
            settings,
        )?;
        self.under(&transform.into(), &|j| j)
    }

    /// The caller's own columns, made ready to have gaps filled in rows that follow those of a `state`.
    pub fn with_means_of(&self, state: &State, settings: &Settings) -> Result<Self> {
        let Moments { means, weight, weight_exponent, .. } = &state.numbers;
        let mut means = means.iter();
        let profile = |j: usize| match self.kind(j) {
            Kind::Category(_) => Profile::of_unlisted_levels(),
            _ => Profile {
                mean: means.next().map_or(0.0, |own| own.hi),
                observed: 1.0,
                ..Profile::BLANK
            },
        };
        let inputs = (0..self.features.count).map(profile).collect();
        let profiles = Profiles {
            inputs,
            can_fill: true,
            weight: weight.hi,
            weight_exponent: *weight_exponent,
        };
        let transform =
            Arc::new(Transform::new(self.clone(), None, profiles, Vec::new(), settings)?);
        Self { transform: Some(transform.clone()), ..self.clone() }.under(&transform, &|j| j)
    }

    /// The columns of two models, where input j is the other's `order(j)`.
    pub fn merged(
        &self,
        other: &Self,
        order: &dyn Fn(usize) -> usize,
        settings: &Settings,
    ) -> Result<Self> {
        let Some((ours, theirs)) = self.transform.as_ref().zip(other.transform.as_ref()) else {
            return self.joined(other, order);
        };
        let transform = &ours.joined(theirs, order, settings)?.into();
        self.under(transform, &|j| j)?.joined(&other.under(transform, order)?, |j| j)
    }

    /// The columns of earlier rows and of a `batch`, whose transform has seen them all.
    pub fn grown(&self, batch: &Self) -> Result<Self> {
        match &batch.transform {
            Some(transform) => self.under(transform, &|j| j)?.joined(batch, |j| j),
            None => self.joined(batch, |j| j),
        }
    }
}
