//! The ways out of a piece of code: jumps and exceptions, and the guards that close on them.

use super::Printer;
use crate::tree::{Ex, Guard, LabelId, Stmt, jumps_out, walk};

/// What a jump may have to leave, outermost first.
pub(super) enum Enclosing<'p> {
    Loop,
    /// A list that holds this label.
    Label(LabelId),
    Guard(&'p [Stmt]),
}

/// Whether an exception can come out of `body`.
pub(super) fn may_throw(body: &[Stmt]) -> bool {
    let mut found = false;
    walk(body, &mut |stmt| {
        found |= matches!(stmt, Stmt::Foreign(_) | Stmt::Allocate(_) | Stmt::Launch(_));
        if !found && !matches!(stmt, Stmt::Site(..)) {
            stmt.for_each_expression(&mut |ex| ex.walk(&mut |part| found |= call_may_throw(part)));
        }
    });
    found
}

/// The runtime's plain functions, such as `fp::sqrt`, never throw; those in its inner namespaces may.
fn call_may_throw(ex: &Ex) -> bool {
    match ex {
        Ex::Call(name, _) => match name.strip_prefix("fp::").map(|rest| rest.split('<').next().unwrap_or(rest)) {
            Some(plain) => plain.contains("::") || matches!(plain, "fail" | "next" | "copy_strided"),
            None => !name.is_empty(),
        },
        Ex::Invoke(_) => true,
        _ => false,
    }
}

/// Whether a jump that leaves `body` starts inside a guard in it.
fn is_left_through_guard(body: &[Stmt]) -> bool {
    jumps_out(body, &|around| matches!(around, Stmt::Guard(_)))
}

impl<'p> Printer<'p> {
    /// Runs the closings of the guards between here and the innermost `target`, innermost first.
    pub(super) fn jump(&mut self, text: &str, target: &dyn Fn(&Enclosing<'p>) -> bool) {
        let left = self.enclosing.iter().rev().take_while(|around| !target(around));
        let closings: Vec<&'p [Stmt]> =
            left.filter_map(|around| if let Enclosing::Guard(close) = around { Some(*close) } else { None }).collect();
        closings.into_iter().for_each(|close| self.scope(close));
        self.line(text);
    }

    pub(super) fn guard(&mut self, guard: &'p Guard) {
        self.out.open("");
        self.list(&guard.open);
        if guard.on_throw && is_left_through_guard(&guard.body) {
            self.close_by_destructor(guard);
        } else {
            self.close_in_place(guard);
        }
        self.out.close("");
    }

    /// Text before a jump would run too early, namely before the destructors of the guards inside this one.
    fn close_by_destructor(&mut self, guard: &'p Guard) {
        self.out.open("const auto fp_closing = fp::finally([&]");
        self.list(&guard.close);
        self.out.close(");");
        self.scope(&guard.body);
    }

    fn close_in_place(&mut self, guard: &'p Guard) {
        self.enclosing.push(Enclosing::Guard(&guard.close));
        if guard.on_throw && may_throw(&guard.body) {
            self.out.open("try");
            self.list(&guard.body);
            self.out.reopen("catch (...)");
            self.list(&guard.close);
            self.line("throw;");
            self.out.close("");
        } else {
            self.scope(&guard.body);
        }
        self.enclosing.pop();
        self.list(&guard.close);
    }

    /// Ends a `try` block, and gives whatever was thrown to `receiver.set`.
    pub(super) fn catch_into(&mut self, receiver: &str) {
        self.out.reopen("catch (const fp::Error& fp_error)");
        self.line(format_args!("{receiver}.set(fp_error.message);"));
        if self.standard_exceptions {
            self.out.reopen("catch (const std::exception& fp_error)");
            self.line(format_args!("{receiver}.set(fp_error.what());"));
        }
        self.out.reopen("catch (...)");
        self.line(format_args!("{receiver}.set(\"an exception was thrown\");"));
        self.out.close("");
    }
}
