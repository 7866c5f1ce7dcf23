// Package meter is the stored form of usage: hourly totals for each combination of a policy's metered identities.
//
// Usage is a log of changes. A store appends an Entry in the same step as it changes a call's counters, so the two
// cannot disagree, and it needs no arithmetic for that. The entries of one hour lie in chunks, in no order.
// Whoever reads them adds them up on a Sheet. From time to time a store replaces many chunks with the
// chunk of their sheet, which has the same totals and one compressed entry for each combination.
//
// A chunk is one byte for its format, and then records: as they are in format 1, or as an S2 block in format 2.
// A record is a tag and its fields. Texts have their length before them, and numbers are varints.
//
//	'r' labels       The records up to the next 'r' are of this combination. Labels are pairs of texts: name, value.
//	'c' 'x' 'f' 'b'  A change in its calls, refusals, failures or bytes.
//	'g' rule amount  A change in what a rule has charged.
package meter
