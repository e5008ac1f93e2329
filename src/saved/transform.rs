//! A formula or filled gaps in a file. The features are worked out again from what it holds.

use std::sync::Arc;

use super::floats::{EXPONENTS, damaged, require};
use super::header;
use crate::design::{Kind, Schema, Transform};
use crate::error::Result;
use crate::formula::{Basis, Formula};
use crate::settings::Settings;
use crate::terms::{Profile, Profiles, Spline};

pub fn write(transform: &Transform) -> header::Transform {
    let Profiles { ref inputs, can_fill, weight, weight_exponent } = transform.expansion.profiles;
    let profile = |own: &Profile| header::Profile {
        shares: own.shares.clone(),
        mean: own.mean,
        observed: own.observed,
        has_gaps: own.has_gaps,
    };
    header::Transform {
        inputs: transform.inputs.clone().into(),
        formula: transform.formula().map(|own| Formula::clone(own)),
        profiles: inputs.iter().map(profile).collect(),
        can_fill,
        weight,
        weight_exponent,
        breaks: transform
            .expansion
            .splines
            .iter()
            .flatten()
            .map(|own| own.breaks().to_vec())
            .collect(),
    }
}

/// That of a schema which has none yet.
pub fn read(
    saved: header::Transform,
    schema: &Schema,
    settings: &Settings,
) -> Result<Arc<Transform>> {
    let header::Transform { inputs, formula, profiles, can_fill, weight, weight_exponent, breaks } =
        saved;
    let inputs = Schema::from(inputs);
    let count = inputs.features.count;
    let has_shape = profiles.len() == count
        && inputs.kinds.len() == count
        && inputs.features.labels.as_ref().is_none_or(|labels| labels.len() == count)
        && formula
            .as_ref()
            .is_none_or(|own| own.is_well_formed() && own.right.inputs.len() == count);
    let has_weight = weight >= 0.0 && EXPONENTS.contains(&weight_exponent);
    require(
        has_shape && has_weight && formula.is_some() == settings.formula.is_some(),
        "its formula",
    )?;
    let profile = |(saved, kind): (header::Profile, &Kind)| {
        let header::Profile { shares, mean, observed, has_gaps } = saved;
        let levels = if let Kind::Category(levels) = kind { Some(levels.clone()) } else { None };
        require(
            shares.len() == levels.as_ref().map_or(0, |own| own.count()),
            "its levels' shares",
        )?;
        require(!has_gaps || (can_fill && levels.is_none()), "its gaps")?;
        Ok(Profile { levels, shares, mean, observed, has_gaps })
    };
    let profiles = profiles.into_iter().zip(&inputs.kinds).map(profile).collect::<Result<_>>()?;
    let profiles = Profiles { inputs: profiles, can_fill, weight, weight_exponent };
    let splines =
        formula.as_ref().map_or(Ok(Vec::new()), |formula| read_splines(formula, &breaks))?;
    let transform = Transform::new(inputs, formula.map(Arc::new), profiles, splines, settings)
        .map_err(damaged)?;
    let expansion = &transform.expansion;
    let agrees =
        |j: usize| expansion.crossed_in(j).is_some() == matches!(schema.kind(j), Kind::Category(_));
    let features = expansion.features.len();
    require(
        features == schema.features.count && (0..features).all(agrees),
        "its formula's columns",
    )?;
    Ok(transform.into())
}

fn read_splines(formula: &Formula, breaks: &[Vec<f64>]) -> Result<Vec<Option<Spline>>> {
    let mut breaks = breaks.iter();
    let mut splines = Vec::new();
    for variable in &formula.right.variables {
        let mut spline = None;
        if let Basis::Spline(knots) = &variable.basis {
            let own = breaks.next().filter(|own| own.len().checked_sub(2) == Some(knots.count));
            spline = own.and_then(|own| Spline::new(own));
            require(spline.is_some(), "its knots")?;
        }
        splines.push(spline);
    }
    Ok(splines)
}
