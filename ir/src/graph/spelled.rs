//! Enums whose values have names in DaCe's files.

/// Defines an enum whose variants have names in DaCe's files, with `Other` for those that we refuse.
macro_rules! spelled {
    ($(#[$about:meta])* $name:ident {
        $(#[$first_about:meta])* $first:ident = $default:literal,
        $($(#[$variant_about:meta])* $variant:ident = $text:literal),* $(,)?
    }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[$first_about])*
            #[doc = concat!("DaCe calls it `", $default, "`.")]
            #[default]
            $first,
            $(
                $(#[$variant_about])*
                #[doc = concat!("DaCe calls it `", $text, "`.")]
                $variant,
            )*
            /// Any other, by its name. Most of them are not supported.
            Other($crate::Name),
        }

        impl $name {
            /// The value that DaCe calls `name`.
            pub fn named(name: &str) -> Self {
                match name.rsplit('.').next().unwrap_or(name) {
                    $default => Self::$first,
                    $($text => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }

            /// DaCe's name for this value.
            pub fn name(&self) -> &str {
                match self {
                    Self::$first => $default,
                    $(Self::$variant => $text,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}
pub(crate) use spelled;
