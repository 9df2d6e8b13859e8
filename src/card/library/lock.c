#include "card/library/lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void tables_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tables_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void tables_renew_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}
