//! Makes a failing program smaller, for as long as it has a meaning and fails in the same way.

use flowprobe::ir::Schedule;

use flowprobe::codegen::Level;

use super::batch;
use super::calls::Case;
use super::expr::Expr;
use super::number::Number;
use super::program::{Block, Element, Map, Operation, Output, Program, Range};
use super::toolchain::Toolchain;

const MAX_STEPS: usize = 40;
/// How many candidates are compiled together.
const AT_ONCE: usize = 16;
/// A race does not show in every run.
const ROUNDS: u32 = 10;

/// The smallest failing program that was found, and how it fails.
pub fn shrink(mut program: Program, mut verdict: String, level: Level, toolchain: &Toolchain) -> (Program, String) {
    // One refusal is told from another by how its message ends.
    let kind = |verdict: &str| {
        let headline = verdict.lines().next().unwrap_or_default();
        let end = headline.strip_prefix("refused").and_then(|message| message.rsplit(' ').next());
        (headline.split(':').next().map(str::to_owned), end.map(str::to_owned))
    };
    for _ in 0..MAX_STEPS {
        let mut candidates: Vec<_> = (0..).map_while(|number| edited(&program, number)).collect();
        candidates.sort_by_cached_key(|candidate| candidate.to_string().len());
        let failing = candidates.chunks(AT_ONCE).find_map(|some| {
            let cases: Vec<_> = some.iter().cloned().map(Case::new).filter(|case| !case.calls.is_empty()).collect();
            let verdicts = batch::check(&Vec::from_iter(&cases), level, toolchain, ROUNDS);
            let same = |(case, found): (Case, Option<String>)| {
                Some((case.program, found.filter(|x| kind(x) == kind(&verdict))?))
            };
            cases.into_iter().zip(verdicts).find_map(same)
        });
        let Some(smaller) = failing else { break };
        (program, verdict) = smaller;
    }
    (program, verdict)
}

/// The program after the edit with this number, if there are that many.
fn edited(program: &Program, number: i64) -> Option<Program> {
    let (mut program, mut editor) = (program.clone(), Editor { countdown: number });
    editor.blocks(&mut program.graph.body);
    editor.reset(&mut program.size_type, Number::Signed(32));
    editor.reset(&mut program.calls, 1);
    (editor.countdown < 0).then_some(program)
}

/// Passes every place where a program can get simpler, and changes one.
struct Editor {
    countdown: i64,
}

impl Editor {
    fn here(&mut self) -> bool {
        self.countdown -= 1;
        self.countdown == -1
    }

    fn reset<T: PartialEq>(&mut self, place: &mut T, plain: T) {
        if *place != plain && self.here() {
            *place = plain;
        }
    }

    fn blocks(&mut self, blocks: &mut Vec<Block>) {
        for mut block in std::mem::take(blocks) {
            match &mut block {
                Block::State(operations) => self.operations(operations),
                Block::Loop { body, .. } | Block::Branch { then: body, .. } if self.here() => {
                    blocks.append(body);
                    continue;
                }
                Block::Loop { range, as_cycle, body, .. } => {
                    self.range(range);
                    self.reset(as_cycle, false);
                    self.blocks(body);
                }
                Block::Branch { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| self.blocks(arm)),
                Block::Assign(..) => {}
            }
            blocks.extend((!self.here()).then_some(block));
        }
    }

    fn operations(&mut self, operations: &mut Vec<Operation>) {
        operations.retain(|_| !self.here());
        for operation in operations {
            match operation {
                Operation::Tasklet { inputs, outputs } => self.tasklet(inputs, outputs),
                Operation::Map(map) => self.map(map),
                Operation::Copy { resolution, .. } => self.reset(resolution, None),
                Operation::Nested { graph, .. } => self.blocks(&mut graph.body),
                Operation::Consume { body, .. } => self.operations(body),
                Operation::SetReference { .. } => {}
            }
        }
    }

    fn map(&mut self, map: &mut Map) {
        if map.axes.len() > 1 && map.collapse == 1 {
            map.axes.retain(|_| !self.here());
        }
        map.axes.iter_mut().for_each(|(_, range)| self.range(range));
        if (map.threads, map.omp_schedule, map.collapse) == (0, None, 1) {
            self.reset(&mut map.schedule, Schedule::Default);
        }
        self.reset(&mut map.threads, 0);
        self.reset(&mut map.omp_schedule, None);
        self.reset(&mut map.collapse, 1);
        map.dynamic.take_if(|_| self.here());
        self.operations(&mut map.body);
    }

    fn range(&mut self, range: &mut Range) {
        if !range.runs_down() {
            self.reset(&mut range.start, 0.into());
            self.reset(&mut range.step, 1.into());
            self.part_of(&mut range.stop);
        } else if self.here() {
            *range = Range::new(0, range.start.plus(1), 1);
        }
    }

    fn tasklet(&mut self, inputs: &mut Vec<Element>, outputs: &mut Vec<Output>) {
        if outputs.len() > 1 {
            outputs.retain(|_| !self.here());
        }
        inputs.pop_if(|_| self.here());
        inputs.iter_mut().for_each(|input| self.element(input));
        for output in outputs {
            self.element(&mut output.target);
            self.reset(&mut output.value, 1.into());
            self.part_of(&mut output.value);
            self.reset(&mut output.condition, None);
            if output.nonatomic {
                self.reset(&mut output.nonatomic, false);
            } else {
                self.reset(&mut output.resolution, None);
            }
        }
    }

    fn element(&mut self, element: &mut Element) {
        self.reset(&mut element.in_code, false);
        for index in &mut element.index {
            self.reset(index, 0.into());
            self.part_of(index);
        }
    }

    fn part_of(&mut self, expr: &mut Expr) {
        if let Some(operand) = expr.operands().iter().find(|_| self.here()) {
            *expr = operand.clone();
        }
    }
}
