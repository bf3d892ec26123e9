//! `flowprobe completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use flowprobe::Result;

use super::console;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(flowprobe completions bash)
  flowprobe completions zsh > ~/.zfunc/_flowprobe
  flowprobe completions fish > ~/.config/fish/completions/flowprobe.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run<Cli: CommandFactory>(args: &Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "flowprobe", &mut script);
    console::print(String::from_utf8_lossy(&script))
}
