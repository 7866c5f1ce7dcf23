// assets/idiomorph.min.js defines this. It is a copy from the package that e2e/clients pins, under the 0BSD licence.
declare const Idiomorph: typeof import("../../e2e/clients/node_modules/idiomorph/dist/idiomorph.js").Idiomorph;
