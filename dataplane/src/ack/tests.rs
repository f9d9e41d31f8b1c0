//! Checks the table against a model that keeps every tree's open tuples in a set.

use std::collections::BTreeSet;

use super::Root;
use super::trees::{Slot, Trees};

const TIMEOUT: u64 = 40;

struct Tree {
    root: Root,
    slot: Slot,
    tuples: BTreeSet<u64>,
    born: u64,
    touched: u64,
}

#[derive(Default)]
struct Model {
    open: Vec<Tree>,
    /// Each completed tree's birth, and the first sweep after its completion.
    completed: Vec<(u64, Option<u64>)>,
    /// Tuples in flight with their roots, whether or not their trees are still open.
    tuples: Vec<(u64, Vec<Root>)>,
}

impl Model {
    fn close(&mut self, closes: impl Fn(&Tree) -> bool) -> Vec<Tree> {
        self.open.extract_if(.., |tree| closes(tree)).collect()
    }
}

fn slots(trees: &[Tree]) -> BTreeSet<Slot> {
    trees.iter().map(|tree| tree.slot).collect()
}

fn run(seed: u64, outcomes: &mut [usize; 3]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut table, mut model) = (Trees::<()>::new(3, random.u64(..)), Model::default());
    for now in 1..400 {
        let mut closed = BTreeSet::new();
        let inputs = model.tuples.len().min(random.usize(1..=2));
        let (outcome, expected) = match random.u8(0..16) {
            0..3 => {
                let slot = table.claim().unwrap();
                let (root, edge) = (table.open(slot, now), random.u64(..));
                assert!(table.toggle(root, edge).is_none());
                model.open.push(Tree { root, slot, tuples: [edge].into(), born: now, touched: now });
                model.tuples.push((edge, vec![root]));
                continue;
            }
            // A bolt anchors some children to one or two tuples, and acks those.
            3..12 => {
                let parents: Vec<_> =
                    (0..inputs).map(|_| model.tuples.swap_remove(random.usize(..model.tuples.len()))).collect();
                let roots: BTreeSet<Root> = parents.iter().flat_map(|(_, roots)| roots.clone()).collect();
                let children: Vec<_> = (0..[0, 0, 1, 2][random.usize(..4)]).map(|_| random.u64(..)).collect();
                for root in &roots {
                    let acked = parents.iter().filter(|(_, roots)| roots.contains(root)).map(|(edge, _)| edge);
                    let edges: BTreeSet<u64> = acked.chain(&children).copied().collect();
                    closed.extend(
                        table.toggle(*root, edges.iter().fold(0, |all, edge| all ^ edge)).map(|(slot, _)| slot),
                    );
                    model
                        .open
                        .iter_mut()
                        .filter(|tree| tree.root == *root)
                        .for_each(|tree| tree.tuples = &tree.tuples ^ &edges);
                }
                model.tuples.extend(children.iter().map(|edge| (*edge, roots.iter().copied().collect())));
                let done = model.close(|tree| tree.tuples.is_empty());
                model.completed.extend(done.iter().map(|tree| (tree.born, None)));
                (0, done)
            }
            12 if inputs > 0 => {
                let (_, roots) = model.tuples.swap_remove(random.usize(..model.tuples.len()));
                // A tuple that is not failed is lost, and its trees can only time out.
                let roots = if random.bool() { roots } else { Vec::new() };
                closed.extend(roots.iter().filter_map(|root| table.fail(*root)));
                (1, model.close(|tree| roots.contains(&tree.root)))
            }
            13 if !model.open.is_empty() => {
                let index = random.usize(..model.open.len());
                model.open[index].touched = now;
                table.extend(model.open[index].root, now);
                continue;
            }
            _ => {
                closed.extend(table.sweep(now, TIMEOUT));
                model.completed.iter_mut().for_each(|(_, swept)| _ = swept.get_or_insert(now));
                let recent = model.completed.iter().filter(|(_, swept)| now - swept.unwrap() < TIMEOUT);
                let births: Vec<_> = recent.map(|(born, _)| *born).collect();
                (2, model.close(|tree| now - tree.touched >= TIMEOUT && births.iter().all(|born| *born > tree.born)))
            }
        };
        assert_eq!(closed, slots(&expected), "seed {seed}, step {now}");
        outcomes[outcome] += closed.len();
        closed.into_iter().for_each(|slot| table.release(slot));
        assert_eq!(table.len(), model.open.len());
    }
}

#[test]
fn the_table_agrees_with_a_naive_model() {
    let mut outcomes = [0; 3];
    (0..200).for_each(|seed| run(seed, &mut outcomes));
    assert!(outcomes.iter().all(|count| *count > 200), "too few completions, failures or time-outs: {outcomes:?}");
}
