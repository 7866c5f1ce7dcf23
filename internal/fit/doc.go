// Package fit makes a result fit a budget without cutting it blindly, and says in the result
// what it did. Its time is linear in the result.
//
// A result often says the same thing twice, as text and as structuredContent. Package mcp reduces
// it to Data, which says everything once, and renders changed data back into every copy. A draft
// is such data together with its notices.
//
// Everything that makes data smaller, other than a drop, is a cut: a string, array or object of
// which a beginning is kept. The steps differ only in how they find their cuts. shorten, page and
// fragments are given paths, auto looks for what is large, and a part of a kept result is one cut.
//
// fill shares a number of bytes out among cuts. search looks for the largest number with which
// the rendered message is still within its limits. It measures the very message that would be
// sent, so it needs no theory of what escapes, copies, notices or tokens cost, and its work
// depends on the budget and not on the size of the result.
//
// What auto cuts off is handed over as Sections, for the caller to keep. A Reader makes the
// parts of them, and searches them.
package fit
