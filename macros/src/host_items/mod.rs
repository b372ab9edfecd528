//! Leaves to the host those items of a `#[device]` module that a kernel cannot use.
//!
//! A module of real code has items that format, allocate or parse, and that no kernel wants. So
//! what syntax alone shows to be unsupported is no error in a module. It is as if it had `#[host]`,
//! and so is whatever names it, until a fixed point. The error comes where a kernel uses it:
//!
//! | Left to the host | What stands in for it | The error comes |
//! |---|---|---|
//! | A function that no device code of the module names | A twin with a bound that does not hold | at the call, in `cargo check` |
//! | Another function, or a method | A twin that fails to build | at the first launch that reaches it |
//! | A struct, enum or union | A `DeviceType` impl with such a bound | at the use, in `cargo check` |
//! | A trait, a member of a `#[host]` module, or an `impl` of a standard trait | Nothing | as for any item with no `#[device]` |
//!
//! Names go by their spelling. A wrong guess can only turn working code into an error, or leave an
//! error to rustc, and never changes what a kernel computes.

mod search;

use std::collections::{HashMap, HashSet};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Attribute, Error, Generics, ImplItem, ImplItemFn, Item, ItemFn, ItemImpl, ItemTrait, LitStr,
    Path, ReturnType, Signature, TraitItem, Type, TypeParamBound, ext::IdentExt,
    parse::ParseStream, parse_quote, visit::Visit,
};

use self::search::{Declared, Imports, Search};
use crate::{
    bounds::{self, HOST_TRAITS},
    data::Data,
    expansion::attributes_of,
    items::{self, Mode},
    names::{companion_attributes, has_attribute, is_primitive, plumbing},
    num_traits,
    twin::{Outer, Source},
};

const NO_DROP: &str = "device code never drops anything; clean up in a method that you call, and \
                       not in `Drop`";

pub const NO_UNIONS: &str = "device code has no unions; use an enum, `to_bits` or `transmute`";

pub const NO_MUTABLE_STATICS: &str =
    "device code has no mutable statics; keep the value in a buffer or in shared memory";

const NO_FOREIGN_ITEMS: &str =
    "device code cannot use what an `extern` block declares; write it out in Rust";

/// What an item that is left to the host has in place of its device side.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StandIn {
    /// What the table in this module's header says, but never a twin with a bound.
    Usual,
    /// A twin with a bound that does not hold.
    Early,
    /// For an `impl` of a device trait, the twins that the trait requires.
    Twins,
    Nothing,
}

const STAND_INS: [StandIn; 4] = [StandIn::Usual, StandIn::Early, StandIn::Twins, StandIn::Nothing];

/// Why an item is left to the host. It travels with the item, as `#[host("reason", stand_in)]`.
#[derive(Clone)]
pub struct Refusal {
    reason: String,
    /// Where the unsupported code is.
    span: Span,
    stand_in: StandIn,
}

pub fn is_mark(attribute: &Attribute) -> bool {
    attribute.path().is_ident("host")
}

/// Whether what has these `attributes` is left to the host.
pub fn is_left(attributes: &[Attribute]) -> bool {
    attributes.iter().any(is_mark)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(error.span(), error)
    }
}

impl Refusal {
    fn new(span: Span, reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), span, stand_in: StandIn::Usual }
    }

    /// The refusal that is among `attributes`, if one is.
    pub fn of(attributes: &[Attribute]) -> Option<Self> {
        let mark = attributes.iter().rfind(|attribute| is_mark(attribute))?;
        let written = mark.parse_args_with(|input: ParseStream| {
            let reason: LitStr = input.parse()?;
            input.parse::<syn::Token![,]>()?;
            let position: usize = input.parse::<syn::LitInt>()?.base10_parse()?;
            let stand_in = STAND_INS.get(position).copied().unwrap_or(StandIn::Usual);
            Ok(Self { reason: reason.value(), span: reason.span(), stand_in })
        });
        let reason = "device code cannot use what is marked `#[host]`";
        Some(written.unwrap_or_else(|_| Self::new(mark.path().segments[0].ident.span(), reason)))
    }

    fn put_on(&self, attributes: &mut Vec<Attribute>, stand_in: StandIn) {
        let reason = LitStr::new(&self.reason, self.span);
        let position = stand_in as usize;
        attributes.retain(|attribute| !is_mark(attribute));
        // It must come after an attribute that expands the item, or rustc would see it.
        attributes.push(parse_quote!(#[host(#reason, #position)]));
    }

    /// Marks `member`, whose module has this refusal.
    fn pass_to(&self, member: &mut Item) {
        if items::has_device_side(member) && !stands_alone(member) {
            self.put_on(attributes_of(member).expect("syn has parsed it"), StandIn::Nothing);
        }
    }

    /// What says why `name` is left to the host.
    fn note(&self, name: &Ident) -> String {
        let span = self.span.unwrap();
        format!("`{name}` is left to the host because of {}:{}", span.file(), span.line())
    }

    /// A trait that nothing implements, and whose error has the reason. A bound on it needs a
    /// binder, or is an error where it is written.
    fn unmet_bound(&self, name: &Ident) -> TokenStream {
        let verbatim = |text: &str| text.replace('{', "{{").replace('}', "}}");
        let message = verbatim(&self.reason);
        let note = verbatim(&self.note(name));
        quote! {
            #[diagnostic::on_unimplemented(message = #message, label = "used here", note = #note)]
            pub trait NotLeftToTheHost {}
        }
    }

    /// The body of a twin that fails to build, for a function with this `signature`.
    pub fn body(&self, signature: &Signature, is_free: bool) -> TokenStream {
        let lib = plumbing(Span::call_site());
        let name = if is_free { quote!(::core::any::type_name::<Self>()) } else { quote!("") };
        let inputs = signature.inputs.len();
        let message = format!("{} ({})", self.reason, self.note(&signature.ident));
        let error = quote!(::core::result::Result::Err(::core::convert::Into::into(#message)));
        quote!({
            #lib::Call::pending().define(|| #lib::Function {
                name: #name,
                module: "",
                file: ::core::option::Option::None,
                site: 0,
                tokens: 0,
                inputs: #inputs,
                table: #lib::vec![#lib::row::UNKNOWN; #inputs + 1],
                body: #lib::Body::Intrinsic(|_, _, _| #error, ""),
            })
        })
    }

    /// What goes beside `item`, which is left to the host as a whole.
    pub fn beside(&self, item: &Item) -> Option<TokenStream> {
        match item {
            _ if self.stand_in == StandIn::Nothing => None,
            Item::Fn(function) => Some(self.beside_function(function)),
            Item::Struct(syn::ItemStruct { attrs, ident, generics, .. })
            | Item::Enum(syn::ItemEnum { attrs, ident, generics, .. })
            | Item::Union(syn::ItemUnion { attrs, ident, generics, .. }) => {
                Some(self.beside_type(attrs, ident, generics))
            }
            _ => None,
        }
    }

    fn beside_function(&self, ItemFn { attrs, vis, sig, .. }: &ItemFn) -> TokenStream {
        let attributes = companion_attributes(attrs);
        let name = &sig.ident;
        let mut signature = twin_signature(sig, &format_ident!("twin"));
        let refusal = (self.stand_in == StandIn::Early).then(|| {
            let lib = plumbing(Span::call_site());
            let bound = self.unmet_bound(name);
            let pointer = if sig.abi.is_some() { quote!(WarpweftC) } else { quote!(WarpweftRust) };
            let output = with_source(&returning_named(sig), |source| source.output());
            signature.output = parse_quote!(-> #lib::Call<#output, impl #lib::DeviceFn, Self>);
            quote! {
                #bound
                impl<WarpweftResult> #lib::Links<WarpweftResult, WarpweftResult, ()> for #name {
                    type Pointer<WarpweftRust, WarpweftC> = #pointer;
                }
                impl #lib::Callable for #name where for<'any> (): NotLeftToTheHost {}
            }
        });
        let body = self.body(sig, true);
        quote! {
            #attributes #[doc(hidden)] #vis enum #name {}
            #attributes const _: () = { #refusal impl #name { pub #signature #body } };
        }
    }

    fn beside_type(
        &self,
        attributes: &[Attribute],
        name: &Ident,
        generics: &Generics,
    ) -> TokenStream {
        let lib = plumbing(Span::call_site());
        let attributes = companion_attributes(attributes);
        let bound = self.unmet_bound(name);
        let mut generics = generics.clone();
        generics.make_where_clause().predicates.push(parse_quote!(for<'any> (): NotLeftToTheHost));
        let (generics, arguments, where_clause) = generics.split_for_impl();
        // This is sound because it never applies.
        quote! {
            #attributes const _: () = {
                #bound
                unsafe impl #generics #lib::DeviceType for #name #arguments #where_clause {
                    #lib::device_only_items!(#lib::Ty::unknown());
                }
            };
        }
    }

    /// Whether it is that of an `impl` which must still have twins.
    pub fn needs_twins(&self) -> bool {
        self.stand_in == StandIn::Twins
    }
}

fn with_source<T>(signature: &Signature, read: impl FnOnce(Source) -> T) -> T {
    read(Source {
        signature,
        body: None,
        mode: Mode::User,
        outer: &Outer::default(),
        neighbours: &[],
    })
}

/// `signature`, with no result if that is an `impl Trait`, which a stand-in cannot give a type.
fn returning_named(signature: &Signature) -> Signature {
    let mut signature = signature.clone();
    if matches!(&signature.output, ReturnType::Type(_, ty) if bounds::is_anonymous(ty)) {
        signature.output = ReturnType::Default;
    }
    signature
}

/// The signature of a twin that fails to build.
pub fn twin_signature(signature: &Signature, name: &Ident) -> Signature {
    with_source(&returning_named(signature), |source| source.signature(name))
}

/// A free function `twin` that gives the twin of `function`, if that has one.
pub fn forwarded_twin(function: &ItemFn) -> Option<TokenStream> {
    let ItemFn { attrs, vis, sig, .. } = function;
    let twin = &format_ident!("twin");
    let signature = match Refusal::of(attrs).map(|refusal| refusal.stand_in) {
        None => with_source(sig, |source| source.signature(twin)),
        Some(StandIn::Usual) => twin_signature(sig, twin),
        Some(_) => return None,
    };
    let attributes = companion_attributes(attrs);
    let name = &sig.ident;
    let generics = with_source(sig, |source| source.generic_arguments());
    let arguments = signature.inputs.iter().filter_map(|input| match input {
        syn::FnArg::Typed(typed) => Some(&typed.pat),
        syn::FnArg::Receiver(_) => None,
    });
    let call = quote!(#name::twin #generics(#(#arguments),*));
    Some(quote!(#attributes #[doc(hidden)] #vis #signature { #call }))
}

/// Whether `block` is an `impl` of a standard trait that device code never calls.
pub fn is_host_impl(block: &ItemImpl) -> bool {
    let is_host_method = |method: &syn::ImplItemFn| {
        let name = method.sig.ident.to_string();
        ["fmt", "from_str", "source", "description", "cause"].contains(&&*name)
    };
    let name = block.trait_.as_ref().and_then(|(path, _)| bounds::standard_name(path));
    // A trait of the user's may have such a name, and other methods.
    name.is_some_and(|name| HOST_TRAITS.iter().any(|host| name == host))
        && items::methods(block).all(is_host_method)
}

/// How far a device trait must reach beyond device types.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Openness {
    /// Only device types implement it.
    Closed,
    /// Some type that is left to the host does.
    HostTypes,
    /// The host has a `dyn` of it.
    Objects,
}

impl Openness {
    /// That of `definition`, whose attribute for it is removed.
    pub fn take(definition: &mut ItemTrait) -> Self {
        let mut found = Self::Closed;
        definition.attrs.retain(|attribute| {
            let openness = match attribute.path().get_ident() {
                Some(name) if name == "warpweft_host_types" => Self::HostTypes,
                Some(name) if name == "warpweft_objects" => Self::Objects,
                _ => return true,
            };
            found = found.max(openness);
            false
        });
        found
    }

    fn attribute(self) -> Option<Attribute> {
        match self {
            Self::Closed => None,
            Self::HostTypes => Some(parse_quote!(#[warpweft_host_types])),
            Self::Objects => Some(parse_quote!(#[warpweft_objects])),
        }
    }
}

/// The name under which a *loose* trait is refused as a bound. That is one whose supertraits or
/// associated types have no device side in some `impl`, so generic device code cannot rely on them.
fn loose_key(name: &Ident) -> String {
    format!("{name}::*")
}

/// Whether `definition` is a loose trait. Its attribute for that is removed.
pub fn take_looseness(definition: &mut ItemTrait) -> bool {
    let is_it = |attribute: &mut Attribute| attribute.path().is_ident("warpweft_loose");
    definition.attrs.extract_if(.., is_it).count() > 0
}

/// Marks what must be left to the host in `item`, which is a device module or a member of one.
pub fn classify(item: &mut Item) {
    let is_module = matches!(item, Item::Mod(_));
    let items = std::slice::from_mut(item);
    let mut classifier = Classifier {
        declared: Declared::in_items(items, is_module),
        host: HashMap::new(),
        open: HashMap::new(),
        is_first_round: true,
    };
    loop {
        let known = (classifier.host.len(), classifier.open.clone());
        classifier.items(items, &Imports::default());
        classifier.is_first_round = false;
        if classifier.host.len() == known.0 && classifier.open == known.1 {
            break;
        }
    }
    if is_module {
        spare_unused_functions(items, &classifier.declared);
    }
    for_each_member(items, &mut |item| {
        if let Item::Trait(definition) = item
            && !is_left(&definition.attrs)
        {
            let openness = classifier.open.get(&definition.ident.to_string());
            definition.attrs.extend(openness.and_then(|openness| openness.attribute()));
            if classifier.host.contains_key(&loose_key(&definition.ident)) {
                definition.attrs.push(parse_quote!(#[warpweft_loose]));
            }
        }
    });
}

/// Whether `item` has an attribute that expands it with no regard to its module.
fn stands_alone(item: &mut Item) -> bool {
    let is_member =
        |attribute: &Attribute| bounds::mentions(attribute.path(), |word| word == "member");
    attributes_of(item).is_some_and(|attributes| {
        has_attribute(attributes, &["device", "kernel"]) && !attributes.iter().any(is_member)
    })
}

/// Calls `visit` on each of `items`, or on its members if it is a module that they cover.
fn for_each_member(items: &mut [Item], visit: &mut impl FnMut(&mut Item)) {
    for item in items {
        let is_covered = !stands_alone(item);
        match item {
            Item::Mod(syn::ItemMod { content: Some((_, members)), .. }) if is_covered => {
                for_each_member(members, visit);
            }
            _ => visit(item),
        }
    }
}

struct Classifier {
    declared: Declared,
    /// What device code cannot use, by its name.
    host: HashMap<String, Refusal>,
    /// The device traits that are not closed, by their names.
    open: HashMap<String, Openness>,
    is_first_round: bool,
}

impl Classifier {
    fn refuse_name(&mut self, name: &Ident, refusal: &Refusal) {
        if self.declared.is_unique(name) {
            self.host.entry(name.to_string()).or_insert_with(|| refusal.clone());
        }
    }

    fn widen(&mut self, name: &Ident, openness: Openness) {
        let known = self.open.entry(name.to_string()).or_insert(openness);
        *known = openness.max(*known);
    }

    /// The first reason in what `visit` visits. The traits of its `dyn`s are noted.
    fn search(&mut self, imports: &Imports, visit: impl FnOnce(&mut Search)) -> Option<Refusal> {
        let mut search = Search::new(&self.declared, imports, &self.host);
        visit(&mut search);
        let (found, objects) = search.finish();
        objects.iter().for_each(|name| self.widen(name, Openness::Objects));
        found
    }

    fn items(&mut self, items: &mut [Item], outer: &Imports) {
        let imports = &Imports::of(items, outer);
        let types = search::type_names(items);
        for item in items {
            if !stands_alone(item) {
                self.item(item, imports, &types);
            }
        }
    }

    /// `types` are the names in the type namespace of the module that `item` is in.
    fn item(&mut self, item: &mut Item, imports: &Imports, types: &HashSet<String>) {
        let marked = attributes_of(item).and_then(|attributes| Refusal::of(attributes));
        // What is left to the host stays so, and the first round has found its `dyn`s.
        if marked.is_some() && !self.is_first_round && matches!(item, Item::Fn(_)) {
            return;
        }
        let (name, refusal) = match &mut *item {
            Item::Impl(block) => return self.implementation(block, imports),
            Item::Mod(module) => {
                let Some((_, members)) = &mut module.content else { return };
                // Its members get the mark, since an `impl` among them may still need twins.
                if let Some(refusal) = marked {
                    module.attrs.retain(|attribute| !is_mark(attribute));
                    members.iter_mut().for_each(|member| refusal.pass_to(member));
                    if !is_primitive(&module.ident) {
                        self.refuse_name(&module.ident, &refusal);
                    }
                }
                return self.items(members, imports);
            }
            Item::ForeignMod(block) => {
                for member in &block.items {
                    if let syn::ForeignItem::Fn(syn::ForeignItemFn {
                        sig: Signature { ident, .. },
                        ..
                    })
                    | syn::ForeignItem::Static(syn::ForeignItemStatic { ident, .. }) = member
                    {
                        self.refuse_name(ident, &Refusal::new(ident.span(), NO_FOREIGN_ITEMS));
                    }
                }
                return;
            }
            Item::Fn(function) if has_attribute(&function.attrs, &["test"]) => return,
            Item::Fn(function) if types.contains(&function.sig.ident.to_string()) => {
                let name = function.sig.ident.clone();
                let reason = "a device function cannot have the name of a module or type beside \
                              it; rename one of them";
                let refusal = Refusal::new(name.span(), reason);
                refusal.put_on(&mut function.attrs, StandIn::Nothing);
                self.host.entry(name.to_string()).or_insert(refusal);
                return;
            }
            Item::Fn(function) => {
                let refusal =
                    self.search(imports, |search| search.function(&function.sig, &function.block));
                (function.sig.ident.clone(), refusal)
            }
            Item::Trait(definition) => {
                (definition.ident.clone(), self.definition(definition, imports))
            }
            Item::Union(union) => {
                (union.ident.clone(), Some(Refusal::new(union.ident.span(), NO_UNIONS)))
            }
            Item::Static(syn::ItemStatic {
                ident,
                mutability: syn::StaticMutability::Mut(_),
                ..
            }) => {
                return self.refuse_name(ident, &Refusal::new(ident.span(), NO_MUTABLE_STATICS));
            }
            Item::Static(syn::ItemStatic { ident, ty, .. })
            | Item::Const(syn::ItemConst { ident, ty, .. })
            | Item::Type(syn::ItemType { ident, ty, .. }) => {
                if let Some(refusal) = self.search(imports, |search| search.visit_type(ty)) {
                    self.refuse_name(ident, &refusal);
                }
                return;
            }
            data @ (Item::Struct(_) | Item::Enum(_)) => {
                let data = Data::new(data);
                let refusal = self.search(imports, |search| {
                    data.field_types().into_iter().for_each(|ty| search.visit_type(ty));
                });
                (data.name.clone(), refusal.or_else(|| data.refusal().map(Refusal::from)))
            }
            _ => return,
        };
        let by_name = self.host.get(&name.to_string()).filter(|_| self.declared.is_unique(&name));
        if let Some(refusal) = marked.or(refusal).or(by_name.cloned()) {
            self.refuse_name(&name, &refusal);
            refusal.put_on(attributes_of(item).expect("it has a name"), refusal.stand_in);
        }
    }

    /// Marks a trait's provided methods, and gives the reason to leave all of it, if there is one.
    fn definition(&mut self, definition: &mut ItemTrait, imports: &Imports) -> Option<Refusal> {
        for member in &mut definition.items {
            if let TraitItem::Fn(syn::TraitItemFn { attrs, sig, default: Some(body), .. }) = member
                && let Some(refusal) = self.search(imports, |search| search.function(sig, body))
                && !is_left(attrs)
            {
                refusal.put_on(attrs, StandIn::Usual);
            }
        }
        let openness = self.open.get(&definition.ident.to_string()).copied();
        let mut refusal = None;
        for bound in &definition.supertraits {
            let TypeParamBound::Trait(syn::TraitBound { path, .. }) = bound else { continue };
            let name = &path.segments.last()?.ident;
            refusal = refusal.or(self.host.get(&name.to_string()).cloned());
            if let Some(inherited) = self.host.get(&loose_key(name)).cloned() {
                self.host.entry(loose_key(&definition.ident)).or_insert(inherited);
            }
            let Some(openness) = openness else { continue };
            self.widen(name, openness);
            // The mirror would be a supertrait too, and no type of the host's has that.
            if bounds::mirror(path).is_some() && !self.declared.has(name) {
                let reason = format!(
                    "generic device code cannot rely on `{name}` through a trait that also serves \
                     a `dyn` or a type of the host's; split the trait"
                );
                let key = loose_key(&definition.ident);
                self.host.entry(key).or_insert(Refusal::new(name.span(), reason));
            }
        }
        refusal
    }

    fn implementation(&mut self, block: &mut ItemImpl, imports: &Imports) {
        let owner = block.trait_.as_ref().map(|(path, _)| path.clone());
        let name = owner.as_ref().and_then(|path| path.segments.last()).map(|last| &last.ident);
        let own = name.filter(|name| self.declared.is_trait(name));
        let of_type = self.search(imports, |search| search.visit_type(&block.self_ty));
        let of_trait = self.search(imports, |search| {
            search.visit_generics(&block.generics);
            owner
                .iter()
                .flat_map(|path| &path.segments)
                .for_each(|last| search.visit_path_arguments(&last.arguments));
        });
        let of_members = self.search(imports, |search| {
            for member in &block.items {
                if let ImplItem::Type(associated) = member {
                    search.visit_type(&associated.ty);
                }
            }
        });
        if let Some(own) = own {
            if let Some(refusal) = &of_members {
                self.host.entry(loose_key(own)).or_insert_with(|| refusal.clone());
            }
            if of_type.is_some() {
                self.widen(own, Openness::HostTypes);
            }
        }
        let by_name = name.and_then(|name| self.host.get(&name.to_string())).cloned();
        let standard = owner.as_ref().filter(|_| own.is_none());
        let standard = standard.and_then(|path| self.host_trait(path, block, imports));
        let is_device_trait = own.is_some() && by_name.is_none();
        let mut marked = Refusal::of(&block.attrs);
        // With a twin each, these cannot hide a trait's methods from a kernel unnoticed.
        if let Some(refusal) = marked.take_if(|_| owner.is_none() && of_type.is_none()) {
            block.attrs.retain(|attribute| !is_mark(attribute));
            for member in &mut block.items {
                if let ImplItem::Fn(method) = member {
                    refusal.put_on(&mut method.attrs, StandIn::Usual);
                }
            }
        }
        if let Some(refusal) =
            marked.or(by_name).or(of_type).or(of_trait).or(of_members).or(standard)
        {
            let stand_in = if is_device_trait || refusal.needs_twins() && !self.declared.is_whole {
                StandIn::Twins
            } else {
                StandIn::Nothing
            };
            refusal.put_on(&mut block.attrs, stand_in);
        }
        if is_left(&block.attrs) && !self.is_first_round {
            return;
        }
        let full = owner.as_ref().map(|path| imports.full_path(path));
        for member in &mut block.items {
            if let ImplItem::Fn(ImplItemFn { attrs, sig: Signature { ident, .. }, .. }) = member
                && full.as_ref().is_some_and(|owner| num_traits::is_for_host(owner, ident))
            {
                let refusal = Refusal::new(ident.span(), format!("device code has no `{ident}`"));
                refusal.put_on(attrs, StandIn::Nothing);
            }
        }
        for member in &mut block.items {
            if let ImplItem::Fn(method) = member
                && let Some(refusal) =
                    self.search(imports, |search| search.function(&method.sig, &method.block))
                && !is_left(&method.attrs)
            {
                refusal.put_on(&mut method.attrs, StandIn::Usual);
            }
        }
    }

    /// The reason to leave `block`, if the trait at `path` is known to have no device side.
    fn host_trait(&mut self, path: &Path, block: &ItemImpl, imports: &Imports) -> Option<Refusal> {
        const CRATES: [&str; 16] = [
            "num_traits",
            "std",
            "core",
            "alloc",
            "serde",
            "serde_core",
            "bytemuck",
            "zeroize",
            "zerocopy",
            "approx",
            "arbitrary",
            "borsh",
            "defmt",
            "proptest",
            "quickcheck",
            "rkyv",
        ];
        const PRELUDE: [&str; 6] =
            ["Drop", "Extend", "FromIterator", "ToOwned", "ToString", "Future"];
        let name = &path.segments.last()?.ident;
        let full = imports.resolve(path);
        let is_foreign = match &full[..] {
            [only] => PRELUDE.contains(&only.as_str()),
            _ => CRATES.contains(&full[0].as_str()),
        };
        let has_mirror =
            bounds::mirror(path).or_else(|| bounds::mirror(&imports.full_path(path))).is_some();
        if !is_host_impl(block) && (!is_foreign || has_mirror) {
            return None;
        }
        if name == "Drop"
            && let Type::Path(ty) = &*block.self_ty
        {
            self.refuse_name(&ty.path.segments.last()?.ident, &Refusal::new(name.span(), NO_DROP));
        }
        Some(Refusal::new(name.span(), format!("device code cannot use `{name}`")))
    }
}

/// Adds each word in `tokens` to `words`.
fn collect_words(tokens: TokenStream, words: &mut HashSet<String>) {
    for token in tokens {
        match token {
            TokenTree::Ident(word) => _ = words.insert(word.unraw().to_string()),
            TokenTree::Group(group) => collect_words(group.stream(), words),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
}

/// The words by which the device side of `item` may name a function.
fn device_words(item: &mut Item) -> HashSet<String> {
    let mut words = HashSet::new();
    if attributes_of(item).is_some_and(|all| is_left(all) || has_attribute(all, &["test"])) {
        return words;
    }
    match item {
        Item::Fn(function) => collect_words(function.block.to_token_stream(), &mut words),
        Item::Impl(block) => {
            for member in &block.items {
                if !matches!(member, ImplItem::Fn(method) if is_left(&method.attrs)) {
                    collect_words(member.to_token_stream(), &mut words);
                }
            }
        }
        Item::Const(syn::ItemConst { expr, .. }) | Item::Static(syn::ItemStatic { expr, .. }) => {
            words.extend(search::uncalled_names(expr));
        }
        Item::Use(import) => words.extend(search::renamed_names(import)),
        Item::Macro(definition) if definition.ident.is_some() => {}
        other => collect_words(other.to_token_stream(), &mut words),
    }
    words
}

/// Gives no twin to a private function that only the host's code and constants call. Gives the
/// early error to each function that is left to the host, unless device code here names it.
fn spare_unused_functions(items: &mut [Item], declared: &Declared) {
    let is_private = |item: &mut Item| {
        let is_covered = !stands_alone(item);
        match item {
            Item::Fn(function)
                if is_covered && matches!(function.vis, syn::Visibility::Inherited) =>
            {
                Some(function.sig.ident.unraw().to_string())
            }
            _ => None,
        }
    };
    let mut pending = Vec::new();
    let mut callees = HashMap::<String, Vec<String>>::new();
    for_each_member(items, &mut |item| match is_private(item)
        .filter(|_| !declared.has_unknown_macro)
    {
        Some(name) => callees.entry(name).or_default().extend(device_words(item)),
        None => pending.extend(device_words(item)),
    });
    let mut named = HashSet::new();
    while let Some(word) = pending.pop() {
        pending.extend(callees.remove(&word).unwrap_or_default());
        named.insert(word);
    }
    for_each_member(items, &mut |item| {
        let is_unused = is_private(item).is_some_and(|name| callees.contains_key(&name));
        let Item::Fn(ItemFn { attrs, sig, .. }) = item else { return };
        if is_unused && !has_attribute(attrs, &["test"]) {
            Refusal::new(sig.ident.span(), "no device code calls it")
                .put_on(attrs, StandIn::Nothing);
        } else if let Some(refusal) = Refusal::of(attrs)
            && refusal.stand_in == StandIn::Usual
            && !named.contains(&sig.ident.unraw().to_string())
            // Such a module forwards to its twin.
            && !declared.is_module(&sig.ident)
        {
            refusal.put_on(attrs, StandIn::Early);
        }
    });
}
