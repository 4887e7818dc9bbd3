//! `#[params]` and `#[state]`. Use them through `contextor-sdk`, which documents them.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Data, DeriveInput, Expr, Ident, LitStr, parse_macro_input, parse_quote};

#[proc_macro_attribute]
pub fn state(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    quote! {
        #[derive(Clone, Default, ::contextor_sdk::__private::serde::Serialize, ::contextor_sdk::__private::serde::Deserialize)]
        #[serde(crate = "::contextor_sdk::__private::serde")]
        #item
    }
    .into()
}

#[proc_macro_attribute]
pub fn params(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let (mut untagged, mut attributes) = (false, Vec::new());
    let parser = syn::meta::parser(|meta| {
        match option_of(&meta).as_str() {
            "name" => {
                let name: LitStr = meta.value()?.parse()?;
                attributes.push(parse_quote!(#[serde(rename = #name)]));
            }
            "untagged" => untagged = true,
            "samples" | "needs_every_row" | "needs_order" | "time_weighted" | "takes_buckets"
            | "keeps_times" | "live_timers" | "migrates_fields" | "retracts" | "per_device"
            | "watches_files" => attributes.push(hint(&meta)?),
            _ => {
                return Err(meta.error(
                    "expected name, untagged, samples, needs_every_row, needs_order, time_weighted, takes_buckets, \
                     keeps_times, live_timers, migrates_fields, retracts, per_device or watches_files",
                ));
            }
        }
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let mut item = parse_macro_input!(item as DeriveInput);
    item.attrs.extend(attributes);
    expand_params(item, untagged).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn option_of(meta: &ParseNestedMeta) -> String {
    meta.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

/// What the schema tells the host: `needs_order` is its keyword `x-needs-order`.
fn hint(meta: &ParseNestedMeta) -> syn::Result<Attribute> {
    let keyword = format!("x-{}", option_of(meta).replace('_', "-"));
    let value: Expr =
        if meta.input.peek(syn::Token![=]) { meta.value()?.parse()? } else { parse_quote!(true) };
    Ok(parse_quote!(#[schemars(extend(#keyword = #value))]))
}

fn expand_params(mut item: DeriveInput, untagged: bool) -> syn::Result<Tokens> {
    let name = item.ident.clone();
    let mut defaults = Vec::new();
    let mut bindings = Vec::new();
    let container = match &mut item.data {
        Data::Struct(data) => {
            for field in &mut data.fields {
                let Some(member) = field.ident.clone() else {
                    return Err(syn::Error::new_spanned(field, "parameters need names"));
                };
                if let Some(label) = translate_field(&name, &member, field, &mut defaults)? {
                    bindings.push(quote!(setup.bind(#label, &mut self.#member);));
                }
            }
            quote!(deny_unknown_fields)
        }
        Data::Enum(data) => {
            for variant in data.variants.iter().filter(|variant| !variant.fields.is_empty()) {
                if variant.fields.len() > 1 || variant.fields.iter().any(|field| field.ident.is_some()) {
                    return Err(syn::Error::new_spanned(variant, "a variant may hold one unnamed value"));
                }
                let variant = &variant.ident;
                bindings.push(quote! {
                    if let Self::#variant(inner) = self {
                        ::contextor_sdk::Parameter::bind(inner, setup);
                    }
                });
            }
            if untagged {
                quote!(untagged, rename_all = "kebab-case")
            } else {
                quote!(rename_all = "kebab-case")
            }
        }
        Data::Union(_) => return Err(syn::Error::new_spanned(item, "expected a struct or an enum")),
    };
    Ok(quote! {
        #[derive(::contextor_sdk::__private::serde::Deserialize, ::contextor_sdk::__private::schemars::JsonSchema)]
        #[serde(crate = "::contextor_sdk::__private::serde", #container)]
        #[schemars(crate = "::contextor_sdk::__private::schemars")]
        #item

        impl #name {
            #(#defaults)*
        }

        impl ::contextor_sdk::Parameter for #name {
            #[allow(unused_variables)]
            fn bind(&mut self, setup: &mut ::contextor_sdk::Setup) {
                #(#bindings)*
            }
        }
    })
}

/// Turns `#[param(...)]` into serde's and schemars' attributes. Returns the parameter's name, unless skipped.
fn translate_field(
    owner: &Ident,
    member: &Ident,
    field: &mut syn::Field,
    defaults: &mut Vec<Tokens>,
) -> syn::Result<Option<String>> {
    let mut label = Some(member.unraw().to_string());
    let (ours, mut attributes): (Vec<_>, Vec<_>) =
        field.attrs.drain(..).partition(|attribute| attribute.path().is_ident("param"));
    for attribute in ours {
        attribute.parse_nested_meta(|meta| {
            let keyword = match option_of(&meta).as_str() {
                "samples" | "needs_every_row" | "needs_order" | "time_weighted" | "max_gap" => {
                    attributes.push(hint(&meta)?);
                    return Ok(());
                }
                "skip" => {
                    label = None;
                    attributes.push(parse_quote!(#[serde(skip)]));
                    return Ok(());
                }
                "rename" => {
                    let name: LitStr = meta.value()?.parse()?;
                    label = Some(name.value());
                    attributes.push(parse_quote!(#[serde(rename = #name)]));
                    return Ok(());
                }
                "default" if !meta.input.peek(syn::Token![=]) => {
                    attributes.push(parse_quote!(#[serde(default)]));
                    return Ok(());
                }
                "default" => "default",
                "min" => "minimum",
                "max" => "maximum",
                "above" => "exclusiveMinimum",
                "below" => "exclusiveMaximum",
                "min_items" => "minItems",
                _ => {
                    return Err(meta.error(
                        "expected default, min, max, above, below, min_items, rename, skip, samples, \
                         needs_every_row, needs_order, time_weighted or max_gap",
                    ));
                }
            };
            let value: Expr = meta.value()?.parse()?;
            attributes.push(parse_quote!(#[schemars(extend(#keyword = #value))]));
            if keyword == "default" {
                let function = format_ident!("default_for_{}", member.unraw());
                let (path, kind) = (format!("{owner}::{function}"), &field.ty);
                attributes.push(parse_quote!(#[serde(default = #path)]));
                defaults.push(quote! {
                    fn #function() -> #kind {
                        ::contextor_sdk::__private::default_value(::contextor_sdk::json!(#value))
                    }
                });
            }
            Ok(())
        })?;
    }
    field.attrs = attributes;
    Ok(label)
}
