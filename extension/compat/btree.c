#include "postgres.h"

#include "access/nbtree.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "compat/btree.h"

/* A posting list compares as equal to every TID in its range. */
static bool holds_tid(IndexTuple entry, ItemPointer tid)
{
    if (!BTreeTupleIsPosting(entry))
        return true;
    for (int at = 0; at < BTreeTupleGetNPosting(entry); at++)
        if (ItemPointerEquals(BTreeTupleGetPostingN(entry, at), tid))
            return true;
    return false;
}

static bool page_has_entry(Relation index, Page page, BTScanInsert key)
{
    int low = P_FIRSTDATAKEY(BTPageGetOpaque(page));
    int high = PageGetMaxOffsetNumber(page);
    while (low <= high) {
        int middle = (low + high) / 2;
        int order = _bt_compare(index, key, page, middle);
        if (order == 0)
            return holds_tid((IndexTuple) PageGetItem(page, PageGetItemId(page, middle)),
                             key->scantid);
        if (order > 0)
            low = middle + 1;
        else
            high = middle - 1;
    }
    return false;
}

bool damson_btree_has_entry(Relation index, Datum *values, bool *nulls, ItemPointer tid)
{
    IndexTuple entry = index_form_tuple(RelationGetDescr(index), values, nulls);
    entry->t_tid = *tid;
    BTScanInsert key = _bt_mkscankey(index, entry);
    Buffer leaf;
#if PG_VERSION_NUM >= 170000
    _bt_search(index, NULL, key, &leaf, BT_READ);
#elif PG_VERSION_NUM >= 160000
    _bt_search(index, NULL, key, &leaf, BT_READ, NULL);
#else
    _bt_search(index, key, &leaf, BT_READ, NULL);
#endif
    if (!BufferIsValid(leaf))
        return false;
    bool found = page_has_entry(index, BufferGetPage(leaf), key);
    _bt_relbuf(index, leaf);
    return found;
}
