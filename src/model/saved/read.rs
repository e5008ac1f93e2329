//! A model from bytes, which may be damaged.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::header::{self, Header};
use super::{CHECKSUM, Floats, MAGIC, PREFIX, VERSION, damaged, errors, levels, require};
use crate::data::Columns;
use crate::error::{Error, Result, require_memory};
use crate::kernels::Triangle;
use crate::model::fit::Anchor;
use crate::model::folds::{Dealer, Folds};
use crate::model::{Fit, Learned, Model, Path, Schema, problem};
use crate::moments::{MOST_FEATURES, Moments, State};

/// More than any stream could see, and few enough that counts can be added.
const MOST_ROWS: u64 = 1 << 60;

impl Model {
    /// Checks a file from its first bytes and its size alone, so that a wrong one needn't be read.
    pub fn check_prefix(bytes: &[u8], size: u64) -> Result<()> {
        let refuse = |reason: String| Err(Error::Unreadable(reason));
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return refuse("the file is not a gradfit model, or its start is damaged".into());
        }
        let (Some(version), Some(length)) =
            (field(bytes, 8).map(u32::from_le_bytes), field(bytes, 12))
        else {
            return refuse(format!("the file is cut off after {size} bytes"));
        };
        if version > VERSION {
            return refuse(format!(
                "the file has format version {version}, newer than this gradfit's {VERSION}; upgrade gradfit"
            ));
        }
        let length = u64::from_le_bytes(length);
        if size < length {
            return refuse(format!(
                "the file is cut off or damaged: it has {size} of its {length} bytes"
            ));
        }
        require(version > 0, "its version is 0")?;
        require(size == length && size >= (PREFIX + CHECKSUM) as u64, "its length is wrong")
    }

    /// The model and its attachment. Its memory is in proportion to the bytes, whatever they claim.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, String)> {
        Self::check_prefix(bytes, bytes.len() as u64)?;
        let (body, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
        require(crc32fast::hash(body).to_le_bytes() == checksum, "its checksum is wrong")?;
        let header_length =
            field(body, 20).and_then(|length| usize::try_from(u64::from_le_bytes(length)).ok());
        let parts = header_length.and_then(|length| body[PREFIX..].split_at_checked(length));
        let (header, floats) = parts.ok_or_else(|| damaged("its header is too long"))?;
        // A name takes many times its bytes, and the numbers are copied as they are arranged.
        require_memory(16 * header.len() + 3 * floats.len())?;
        let header: Header = serde_json::from_slice(header).map_err(damaged)?;
        let (floats, rest) = floats.as_chunks();
        let mut floats = Floats(floats);

        let schema = header.schema.map(Schema::from);
        schema.as_ref().map_or(Ok(()), |schema| check_schema(schema, floats.0.len()))?;
        let mut model = Self::new(header.settings.revive(schema.as_ref())).map_err(damaged)?;
        if let Some(schema) = schema {
            problem::check_shape(&model.settings, &schema, false).map_err(damaged)?;
            let width = schema.coding(&model.settings).width();
            let is_by_level = header.links.is_some();
            require(
                header.state.is_none() || is_by_level == schema.absorbs(&model.settings),
                "its state's kind",
            )?;
            let shape = (
                if is_by_level { schema.numbers().count() } else { schema.state_width() },
                schema.targets.count,
            );
            let state = header
                .state
                .map(|state| read_state(state, header.rows, shape, &mut floats))
                .transpose()?;
            let read_fold = |fold: Option<_>| {
                fold.map(|(rows, state)| read_state(state, rows, shape, &mut floats)).transpose()
            };
            let parts: Vec<_> = header.folds.into_iter().map(read_fold).collect::<Result<_>>()?;
            let dealt = parts.iter().flatten().map(|part| u128::from(part.rows)).sum::<u128>();
            require(header.rows <= MOST_ROWS, "its count of rows")?;
            require(dealt == 0 || dealt == u128::from(header.rows), "its folds' rows")?;
            let folds = parts.iter().any(Option::is_some).then(|| {
                Arc::new(Folds {
                    parts,
                    dealer: Dealer {
                        seed: header.deal.0,
                        groups: header.deal.1.then(HashMap::new),
                    },
                })
            });
            let fit = header
                .fit
                .map(|fit| read_fit(fit, header.losses, (&schema, width), &mut floats))
                .transpose()?;
            require(state.is_some() || fit.is_some(), "it has neither a state nor a fit")?;
            let state = match (state, header.links) {
                (Some(numbers), Some(links)) => Some(State::Levels(Arc::new(levels::read(
                    numbers,
                    links,
                    &schema,
                    &mut floats,
                )?))),
                (state, _) => state.map(Arc::new).map(State::Moments),
            };
            let shape = (schema.kept(&model.settings).width(), schema.targets.count);
            let meat =
                header.meat.map(|meat| errors::read(meat, shape, &mut floats)).transpose()?;
            let meat = meat.map_or_else(OnceLock::new, OnceLock::from);
            model.learned = Some(Arc::new(Learned {
                folds,
                meat,
                ..Learned::new(schema, header.rows, state, fit)
            }));
        }
        model.census = header.census.map(Into::into);
        require(floats.0.is_empty() && rest.is_empty(), "it has numbers to spare")?;
        Ok((model, header.attachment))
    }
}

fn check_schema(schema: &Schema, floats: usize) -> Result<()> {
    for Columns { count, labels } in [&schema.features, &schema.targets] {
        require(*count > 0, "it has no columns")?;
        require(labels.as_ref().is_none_or(|labels| labels.len() == *count), "its column names")?;
    }
    require([0, schema.features.count].contains(&schema.kinds.len()), "its kinds of column")?;
    require(schema.categories().all(|(_, levels)| !levels.names().is_empty()), "its levels")?;
    // Even a category with one level has a name, and each target an intercept.
    let numbers = schema.features.count - schema.categories().count();
    require(numbers.max(1).saturating_mul(schema.targets.count) <= floats, "its shape")
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn read_state(
    header: header::State,
    rows: u64,
    (features, targets): (usize, usize),
    floats: &mut Floats,
) -> Result<Moments> {
    let header::State { weighted, weight_exponent, heaviest, epsilons, nonzero } = header;
    let columns = features + targets;
    require(
        features <= MOST_FEATURES && epsilons.len() == columns && nonzero.len() == columns,
        "its state's shape",
    )?;
    let weight = floats.take_two_words(1)?[0];
    require(
        rows > 0 && weight.hi > 0.0 && (-1024..1024).contains(&weight_exponent),
        "its state's weight",
    )?;
    let means = floats.take_two_words(columns)?;
    let values = floats.take_two_words(Triangle::entries(features, columns))?;
    let mut products = Triangle::zeros(features, columns);
    products.values = values;
    Ok(Moments {
        rows,
        weighted,
        weight_exponent,
        weight,
        heaviest,
        means: means.into(),
        products,
        epsilons: epsilons.into(),
        nonzero: nonzero.into(),
    })
}

fn read_fit(
    fit: header::Fit,
    losses: usize,
    (schema, features): (&Schema, usize),
    floats: &mut Floats,
) -> Result<Fit> {
    let targets = schema.targets.count;
    require(fit.unidentified.iter().all(|&j| j < features), "its fit's columns")?;
    require(fit.leaks.iter().all(|&j| j < schema.features.count), "its fit's columns")?;
    require(fit.scales.is_empty() || fit.scales.len() == targets, "its fit's scales")?;
    let coef = floats
        .take(features * targets)?
        .into_shape_with_order((targets, features))
        .map_err(damaged)?;
    let (intercept, losses) = (floats.take(targets)?, floats.take(losses.max(1))?);
    let mut anchor =
        || Ok::<_, Error>(Anchor { origin: floats.take(features)?, level: floats.take(targets)? });
    Ok(Fit {
        coef,
        intercept,
        anchor: fit.anchored.then(&mut anchor).transpose()?,
        means: schema.has_categories().then(|| floats.take(features)).transpose()?,
        path: fit.path.map(|path| read_path(&path, (targets, features), floats)).transpose()?,
        r2: fit.r2,
        losses,
        stop_reason: fit.stop_reason.into(),
        converged: fit.converged,
        distance: fit.distance,
        tol: fit.tol,
        fell_short: fit.fell_short,
        rank: fit.rank,
        unidentified: fit.unidentified,
        spare_levels: fit.spare_levels,
        leaks: fit.leaks,
        scales: (!fit.scales.is_empty()).then(|| fit.scales.into()),
    })
}

fn read_path(
    &header::Path { alphas, folds, best, unconverged, has_spreads }: &header::Path,
    (targets, features): (usize, usize),
    floats: &mut Floats,
) -> Result<Path> {
    require(best < alphas, "its path")?;
    let mut take = |each: usize| floats.take(alphas.saturating_mul(each));
    Ok(Path {
        alphas: take(1)?,
        coef: take(targets * features)?
            .into_shape_with_order((alphas, targets, features))
            .map_err(damaged)?,
        intercept: take(targets)?.into_shape_with_order((alphas, targets)).map_err(damaged)?,
        mse: take(folds)?.into_shape_with_order((alphas, folds)).map_err(damaged)?,
        spreads: has_spreads.then(|| floats.take(features)).transpose()?,
        best,
        unconverged,
    })
}
