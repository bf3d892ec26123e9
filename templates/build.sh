#!/bin/sh
# Builds {{ sources.library_name() }} from the sources in this folder. It reads CXX, CXXFLAGS and LDFLAGS.
set -e; cd "$(dirname "$0")"
objects=$(mktemp -d); trap 'rm -rf "$objects"' EXIT
CXX=${CXX:-{% if uses_mpi %}mpicxx{% else %}c++{% endif %}}
flags='{{ flags::LIBRARY.join(" ") }} {{ flags::OPTIMISE.join(" ") }} {{ flags::NATIVE }}'
{%- for (flag, unless) in flags::DEFERRING %}
case " $CXXFLAGS" in *' {{ unless.join("'*|*' ") }}'*) ;; *' {{ flags::CODE_OPTIONS.join("'*|*' ") }}'*) flags="$flags {{ flag }}" ;; esac
{%- endfor %}
tuning='{{ flags::NO_GATHERS }}'; $CXX $tuning -Werror -E -x c++ /dev/null >/dev/null 2>&1 || tuning=
openmp=; if echo '#include <omp.h>' | $CXX -E -x c++ - >/dev/null 2>&1; then openmp=-fopenmp; fi
includes='{% if gpu != sources.gpu %}-I{{ self::EMULATOR_HEADERS }}{% endif %}' libraries=
{%- if let Some(arch) = arch %}
arch={{ self::quote(arch) }}
{%- endif %}
{%- if !dependencies.is_empty() %}
{# `found HEADER FUNCTION DEFINE LIBRARIES` adds a library to the flags if it is installed. #}
found() {
  {
    [ -z "$1" ] || printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1"
    [ -z "$2" ] || printf 'extern "C" char %s();\nchar (*volatile used)() = %s;\n' "$2" "$2"
    echo 'int main() {}'
  } | $CXX $includes $CXXFLAGS -x c++ - -o "$objects/found" $LDFLAGS $libraries $4 2>/dev/null || return
  includes="$includes $3" libraries="$libraries $4"
}
for root in $CUDA_HOME $ROCM_PATH; do
  includes="$includes -idirafter $root/include" libraries="$libraries -L$root/lib64 -L$root/lib -Wl,-rpath,$root/lib"
done
{%- for dependency in dependencies %}
{% for candidate in dependency.candidates -%}
found {{ self::search_arguments(candidate) }} ||
  {% endfor -%}
{% match dependency.if_missing -%}
{% when IfMissing::Fallback -%}
true
{%- when IfMissing::Warn(lost) -%}
echo {{ self::quote(&format!("warning: {lost}: {}", self::missing(dependency))) }} >&2
{%- when IfMissing::Fail -%}
{ echo {{ self::quote(&format!("error: {}", self::missing(dependency))) }} >&2; exit 1; }
{%- endmatch %}
{%- endfor %}
{%- endif %}
{% for library in runtime %}
{%- let name = library.soname() %}
[ -e {{ name }} ] || $CXX {{ RuntimeLibrary::FLAGS.join(" ") }} -iquote . $CXXFLAGS {{ library.units().join(" ") }} \
  -o {{ name }} -Wl,-soname,{{ name }} {{ RuntimeLibrary::LINK_FLAGS.join(" ") }}
{%- endfor %}
{%- for unit in sources.units() %}
{%- let name = self::quote(unit.name) %}
{%- let own_flags = self::quoted(sources.needs.compile_flags) %}
{% if gpu.is_none() || unit.role != Role::GpuSource -%}
$CXX $flags $tuning $openmp -iquote . $includes {{ own_flags }} $CXXFLAGS -c -x c++
{%- else if gpu == Some(Vendor::Cuda) -%}
${CUDA_HOME:+$CUDA_HOME/bin/}nvcc {{ flags::NVCC.join(" ") }} $arch $NVCCFLAGS \
  -Xcompiler "$flags $openmp -iquote . $includes $CXXFLAGS"
  {%- for flag in sources.needs.compile_flags %} {{ self::for_nvcc(flag) }}{% endfor %} -c -x cu
{%- else -%}
${HIPCC:-hipcc} $arch $flags -iquote . $includes {{ own_flags }} $CXXFLAGS $HIPFLAGS -c -x hip
{%- endif %} {{ name }} -o "$objects"/{{ name }}.o
{%- endfor %}
{% if gpu == Some(Vendor::Cuda) -%}
cuda=${CUDA_HOME:-$(dirname "$(command -v nvcc)")/..}
{% endif -%}
{% if gpu == Some(Vendor::Hip) %}${HIPCC:-hipcc} $arch{% else %}$CXX $openmp{% endif %} {{ self::SHARED.join(" ") }} "$objects"/*.o -o {{ self::quote(&sources.library_name()) }} \
  {{ self::quoted(link_flags) }} $libraries
{%- if gpu == Some(Vendor::Cuda) %} -L"$cuda/lib64" -L"$cuda/lib" {{ flags::CUDA_LIBRARIES.join(" ") }}
{%- else if gpu == Some(Vendor::Hip) %} ${openmp:+-lgomp}
{%- endif %} $CXXFLAGS $LDFLAGS

