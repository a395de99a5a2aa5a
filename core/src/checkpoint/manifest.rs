//! A snapshot's segments as a checkpoint lists them.
//!
//! A long list is cut into manifests, after each segment whose id has a certain ending. Where it is
//! cut thus doesn't depend on what came or went elsewhere, and an unchanged stretch keeps its manifest.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::LiveSegment;
use super::part::{Content, Objects, Part, Unloaded};
use crate::digest::{Digest, Id};
use crate::event::{Marks, Segment, SegmentBounds};
use crate::schema::{Bounds, TableSchema};

/// A list of at most so many lies in the checkpoint's root.
const MAX_INLINE: usize = 32;
/// On average.
const SEGMENTS_PER_MANIFEST: u16 = 512;

fn ends_manifest(live: &LiveSegment) -> bool {
    let [.., high, low] = live.record.id.0;
    u16::from_be_bytes([high, low]).is_multiple_of(SEGMENTS_PER_MANIFEST)
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Manifest(Arc<[LiveSegment]>);

impl Content for Manifest {
    const FOLDER: &str = "manifests";
}

#[derive(Serialize, Deserialize)]
struct Stored {
    schemas: Vec<Arc<TableSchema>>,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    event: u64,
    /// A position in `schemas`.
    schema: usize,
    segment: Arc<Segment>,
    /// Only if they are in the chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Vec<Bounds>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    marks: Option<Arc<Marks>>,
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut stored, mut positions) =
            (Stored { schemas: Vec::new(), entries: Vec::new() }, HashMap::new());
        for LiveSegment { record, schema, added_by, marks, .. } in self.0.iter() {
            let position = positions.entry(Arc::as_ptr(schema)).or_insert_with(|| {
                stored.schemas.iter().position(|known| known == schema).unwrap_or_else(|| {
                    stored.schemas.push(schema.clone());
                    stored.schemas.len() - 1
                })
            });
            let bounds = record.bounds.get().filter(|_| record.bounds_sha256.is_none());
            stored.entries.push(Entry {
                event: *added_by,
                schema: *position,
                segment: record.clone(),
                bounds: bounds.map(|inline| inline.bounds.clone()),
                marks: marks.clone(),
            });
        }
        stored.serialize(serializer)
    }
}

impl TryFrom<Stored> for Manifest {
    type Error = String;

    fn try_from(Stored { schemas, entries }: Stored) -> Result<Self, String> {
        let live = |Entry { event, schema, segment, bounds, marks }| {
            let schema = schemas.get(schema).ok_or("an entry has no schema")?.clone();
            if let Some(bounds) = bounds {
                segment.bounds.get_or_init(|| SegmentBounds { salt: None, bounds });
            }
            segment.format().ok_or("an entry is of no format")?;
            marks.iter().try_for_each(|marks| marks.check(&segment))?;
            segment.check().map(|()| LiveSegment {
                record: segment,
                schema,
                added_by: event,
                marks,
                stand_in: None,
            })
        };
        entries.into_iter().map(live).collect::<Result<_, _>>().map(Self)
    }
}

/// The segments of `manifests`, which are all loaded unless it has just been parsed, and then those
/// of `inline`.
#[derive(Default, Serialize, Deserialize)]
pub struct SegmentList {
    manifests: Vec<Arc<Part<Manifest>>>,
    inline: Manifest,
}

enum Stretch<'a> {
    Kept(&'a Arc<Part<Manifest>>),
    New(Vec<LiveSegment>),
}

impl SegmentList {
    pub fn iter(&self) -> impl Iterator<Item = &LiveSegment> {
        let manifests = self.manifests.iter().filter_map(|part| part.content.get());
        manifests.chain([&self.inline]).flat_map(|manifest| manifest.0.iter())
    }

    /// The list that `change` makes of this one, with what it makes of `appended` at the end.
    /// It is given only the stretches that have a segment for which `is_changed` holds, if there is one.
    pub fn changed(
        &self,
        is_changed: Option<impl Fn(Id) -> bool>,
        mut change: impl FnMut(&[LiveSegment]) -> Vec<LiveSegment>,
        appended: &[LiveSegment],
        objects: &mut Objects,
    ) -> Self {
        let (mut stretches, mut open, mut count) = (Vec::new(), Vec::new(), 0);
        let stored =
            self.manifests.iter().filter_map(|part| Some((Some(part), &part.content.get()?.0[..])));
        for (part, segments) in stored.chain([(None, &self.inline.0[..]), (None, appended)]) {
            let has_changed = is_changed
                .as_ref()
                .is_some_and(|is| segments.iter().any(|live| is(live.record.id)));
            let is_whole = open.is_empty() && segments.last().is_some_and(ends_manifest);
            if let Some(part) = part.filter(|_| is_whole && !has_changed) {
                count += segments.len();
                stretches.push(Stretch::Kept(part));
                continue;
            }
            for live in if has_changed { change(segments) } else { segments.to_vec() } {
                let is_last = ends_manifest(&live);
                open.push(live);
                count += 1;
                stretches.extend(is_last.then(|| Stretch::New(std::mem::take(&mut open))));
            }
        }
        stretches.extend((!open.is_empty()).then_some(Stretch::New(open)));
        if count <= MAX_INLINE {
            let all = stretches.iter().flat_map(|stretch| match stretch {
                Stretch::Kept(part) => part.content.get().map_or(&[][..], |manifest| &manifest.0),
                Stretch::New(segments) => segments,
            });
            return Self { manifests: Vec::new(), inline: Manifest(all.cloned().collect()) };
        }
        let store = |stretch| match stretch {
            Stretch::Kept(part) => Arc::clone(part),
            Stretch::New(segments) => Part::new(Manifest(segments.into()), objects),
        };
        Self { manifests: stretches.into_iter().map(store).collect(), inline: Manifest::default() }
    }

    /// Fills in the manifests of `lists` from equal ones, there or in `others`, and gives one of
    /// each that is still to be loaded.
    pub fn share_manifests<'a>(
        lists: impl Iterator<Item = &'a Self> + Clone,
        others: impl Iterator<Item = &'a Self>,
    ) -> Result<(), Unloaded> {
        let known = lists.clone().chain(others).flat_map(|list| &list.manifests);
        let mut known: HashMap<Digest, _> =
            known.filter_map(|part| Some((part.digest, Some(part.content.get()?)))).collect();
        let mut unloaded = Unloaded::default();
        for part in lists.flat_map(|list| &list.manifests) {
            let equal = known.entry(part.digest).or_insert_with(|| unloaded.note(part.get()));
            equal.iter().for_each(|&equal| _ = part.content.get_or_init(|| equal.clone()));
        }
        unloaded.or(())
    }
}
