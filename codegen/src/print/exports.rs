//! Prints the exported functions. No exception leaves them: a failure is kept for the caller to ask about.

use super::Printer;
use crate::names::string_literal;
use crate::shared_exports;
use crate::shared_exports::SharedExport;
use crate::tree::Passing;
use crate::tree::{Function, Workspace};

impl<'p> Printer<'p> {
    fn export(&mut self, head: String, inside: impl FnOnce(&mut Self)) {
        self.function(format_args!("FP_EXPORT {head}"), inside);
    }

    /// `__state` and the function's own.
    fn with_state(&self, function: &Function) -> String {
        let all: Vec<_> = [self.program.state].into_iter().chain(function.parameters.iter().copied()).collect();
        let (state, own) = all.split_at(1);
        let parts = [self.parameters(state, &|_| Passing::Value), self.parameters(own, &|_| Passing::Value)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }

    /// Runs `function`, returns `result` if it ends well, and else goes on with the failure announced.
    fn attempt(&mut self, function: &'p Function, success: &[&str]) {
        self.line("fp_failure.message[0] = 0;");
        self.out.open("try");
        self.list(&function.body);
        success.iter().for_each(|line| self.line(line));
        self.catch_into("fp_failure");
        self.line(format_args!("fp_failure.announce({});", string_literal(&self.program.signature.name)));
    }

    pub(super) fn exports(&mut self) {
        let (program, signature) = (self.program, &self.program.signature);
        let state = signature.state();
        self.export(
            format!(
                "{state}* {}({})",
                signature.init(),
                self.parameters(&program.init.parameters, &|_| Passing::Value)
            ),
            |this| {
                this.line(format_args!("{state}* __state = new {state}();"));
                this.attempt(&program.init, &["return __state;"]);
                this.line("delete __state;");
                this.line("return nullptr;");
            },
        );
        self.export(format!("void {}({})", signature.program(), self.with_state(&program.call)), |this| {
            this.attempt(&program.call, &["return;"]);
            this.line("if (__state) __state->fp_failed = true;");
        });
        self.export(format!("int {}({state}* __state)", signature.exit()), |this| {
            this.line("if (!__state) return 1;");
            this.attempt(
                &program.exit,
                &["const bool fp_failed = __state->fp_failed;", "delete __state;", "return fp_failed;"],
            );
            this.line("delete __state;");
            this.line("return 1;");
        });
        self.export(format!("const char* {}()", signature.last_error()), |this| {
            this.line("return fp_failure.message[0] ? fp_failure.message : nullptr;");
        });
        for (workspace, exports) in program.workspaces.iter().zip(shared_exports::workspaces(signature)) {
            self.workspace(workspace, &exports);
        }
    }

    fn workspace(&mut self, workspace: &'p Workspace, [size, set]: &[SharedExport; 2]) {
        self.export_twice("size_t", size, &workspace.measure, |this| {
            this.list(&workspace.measure.body);
            this.line(format_args!("return size_t({});", this.program.vars[workspace.size].name));
        });
        self.export_twice("void", set, &workspace.attach, |this| this.list(&workspace.attach.body));
    }

    /// Exports `function` under the graph's own name, and under DaCe's.
    fn export_twice(
        &mut self,
        result: &str,
        names: &SharedExport,
        function: &Function,
        inside: impl FnOnce(&mut Self),
    ) {
        let (program, parameters) = (self.program, self.with_state(function));
        self.export(format!("{result} {}({parameters})", names.own), inside);
        let passed = [&program.state].into_iter().chain(&function.parameters);
        let passed: Vec<_> = passed.map(|var| program.vars[*var].name.as_str()).collect();
        self.function(format_args!("FP_SHARED_EXPORT {result} {}({parameters})", names.shared), |this| {
            this.line(format_args!("return {}({});", names.own, passed.join(", ")));
        });
    }
}
