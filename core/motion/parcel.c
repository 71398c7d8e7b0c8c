#include "motion/parcel.h"

_Static_assert(sizeof(DmParcel) % 8 == 0, "a message's data is aligned to 8 bytes");

typedef struct {
    DmBudget *budget;
    size_t bytes;
    DmParcel *parcel;
} Order;

static size_t block_bytes(size_t message_bytes)
{
    return dm_block_size(sizeof(DmParcel) + message_bytes);
}

static void acquire(void *argument)
{
    Order *order = argument;
    order->parcel = dm_block_acquire(order->budget, block_bytes(order->bytes));
}

DmParcel *dm_parcel_create(DmBudget *budget, size_t bytes, DmError *error)
{
    Order order = {.budget = budget, .bytes = bytes};
    if (!dm_try(acquire, &order, error))
        return NULL;
    *order.parcel = (DmParcel){
        .message = {dm_parcel_data(order.parcel), bytes}, .budget = budget, .references = 1};
    return order.parcel;
}

void dm_parcel_unref(DmParcel *parcel)
{
    if (parcel && --parcel->references == 0)
        dm_block_release(parcel->budget, parcel, block_bytes(parcel->message.bytes));
}

void dm_parcel_push(DmParcelQueue *queue, DmParcel *parcel)
{
    parcel->previous = queue->last;
    parcel->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = parcel;
    queue->last = parcel;
}

DmParcel *dm_parcel_remove(DmParcelQueue *queue, DmParcel *parcel)
{
    *(parcel->previous ? &parcel->previous->next : &queue->first) = parcel->next;
    *(parcel->next ? &parcel->next->previous : &queue->last) = parcel->previous;
    return parcel;
}

uint32_t dm_parcel_clear(DmParcelQueue *queue)
{
    uint32_t count = 0;
    for (DmParcel *parcel = queue->first; parcel; count++) {
        DmParcel *next = parcel->next;
        dm_parcel_unref(parcel);
        parcel = next;
    }
    *queue = (DmParcelQueue){0};
    return count;
}
