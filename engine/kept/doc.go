// Package kept keeps what was cut from a result, so that its caller can read on at any replica.
//
// A kept result has a Ticket: 16 random bytes, which only its cursors hold. Its id in the store, the
// key that encrypts it and the checks of its cursors are all derived from the ticket. So the store, and
// whoever reads the store, cannot read a result, and nothing else has to be shared between replicas.
//
// Format 1 is a row of chunks. Each is sealed with AES-256-GCM, with its number as the nonce. Chunk 0
// is the Header as JSON. The others hold the texts of the header's sections, one after the other, in
// pieces of chunkSize bytes. A part is read by fetching only the chunks that it is in.
//
// A cursor is base32 in lower case: the ticket, the numbers of a fit.Position as varints, and a check.
package kept
