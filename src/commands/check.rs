//! `flowprobe check`.

use flowprobe::Result;
use flowprobe::codegen::Argument;

use super::console;
use super::flags::GenerateFlags;

/// Say whether a graph is valid and supported, and list its arguments
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flowprobe check stencil.sdfg\n  ssh cluster cat model.sdfgz | flowprobe check -")]
pub struct Args {
    #[command(flatten)]
    generate: GenerateFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let (_, generated, warnings) = args.generate.request()?.generate()?;
    warnings.iter().for_each(console::warn);
    let target = if generated.gpu.is_some() { "GPU" } else { "CPU" };
    let arguments: String = generated.signature.arguments.iter().map(describe).collect();
    console::print(format!("ok: `{}` is a valid {target} graph\n{arguments}", generated.name))
}

fn describe(Argument { name, ty, data, .. }: &Argument) -> String {
    let what = match data {
        Some(data) if data.dtype != *ty => {
            let sizes: Vec<_> = data.shape.iter().map(ToString::to_string).collect();
            format!("{}[{}]{}", data.dtype, sizes.join(", "), if data.storage.is_device() { " on the GPU" } else { "" })
        }
        Some(_) => ty.to_string(),
        None => format!("{ty} symbol"),
    };
    format!("  {}: {what}\n", name.escape_debug())
}
