"""The Django back end, in this process."""

import contextlib
import datetime
import decimal
import threading

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import (IntegrityError, NotSupportedError, OperationalError, connections,
                       transaction)
from django.db.models import F, Subquery

import lockgraph
from harness import PATIENCE_S
from lockgraph.django import lock


class Router:
    alias = "default"

    def db_for_read(self, model, **hints):
        return self.alias

    db_for_write = db_for_read


DATABASES = {
    "default": {"ENGINE": "lockgraph.django",
                "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"}},
    "postgres": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "postgres"},
}
settings.configure(DATABASES=DATABASES, DATABASE_ROUTERS=[Router()], INSTALLED_APPS=["shop"])
django.setup()
from shop.models import Customer, Gift, Line, Order  # noqa: E402

only_ours = pytest.mark.parametrize("database", ["default"], indirect=True)


@pytest.fixture(scope="module")
def places(tmp_path_factory, postgres):
    path = tmp_path_factory.mktemp("django") / "app.db"
    DATABASES["default"]["NAME"], DATABASES["postgres"]["HOST"] = path, postgres.folder
    for alias in DATABASES:
        call_command("migrate", database=alias, run_syncdb=True, verbosity=0)
    yield {"default": path, "postgres": postgres}
    connections.close_all()


@pytest.fixture(params=DATABASES)
def database(request, places, watch):
    """With orders 1 to 6, the odd ones Ann's and the even ones Bob's."""
    Router.alias = request.param
    for model in Customer, Line:
        model.objects.all().delete()
    bob, ann = (Customer.objects.create(name=name) for name in ("bob", "ann"))
    Order.objects.bulk_create(Order(id=id, customer=ann if id % 2 else bob) for id in range(1, 7))
    return watch(places[request.param])


def atomic():
    return transaction.atomic(using=Router.alias)


def alone(work):
    """For a thread, whose connection nothing else would close."""
    try:
        return work()
    finally:
        connections.close_all()


@pytest.fixture
def other(threads):
    """Starts a function in another thread's transaction."""
    return lambda work: threads.submit(alone, atomic()(work))


def ids(orders):
    return [order.id for order in orders]


def free(other, model=Order, field="id"):
    return other(lambda: sorted(model.objects.select_for_update(skip_locked=True)
                                .values_list(field, flat=True))).result(PATIENCE_S)


def test_a_locked_row_is_read_again_and_dropped_if_it_no_longer_matches(database, other):
    with atomic():
        first, second = Order.objects.select_for_update().order_by("id")[:2]
        waiter = other(lambda: list(Order.objects.select_for_update().filter(paid=False)
                                    .order_by("id").values_list("id", "total")[:2]))
        database.wait_for_waiters(1)
        first.paid, second.total = True, 9
        first.save()
        second.save()
    assert waiter.result(PATIENCE_S) == [(2, 9), (3, 0)]


@pytest.mark.parametrize("holds", [Customer, Order])
def test_a_delete_that_cascades_waits_and_lets_the_holder_write(database, other, holds):
    ann = Customer.objects.get(name="ann")
    with atomic():
        held = holds.objects.select_for_update().get(pk=ann.pk if holds is Customer else 1)
        deleter = other(ann.delete)
        database.wait_for_waiters(1)
        held.save()
    deleter.result(PATIENCE_S)
    assert ids(Order.objects.order_by("id")) == [2, 4, 6]


def test_update_or_create_of_one_new_key_by_many(database, threads):
    together, names = threading.Barrier(8, timeout=PATIENCE_S), [str(n) for n in range(20)]

    def work():
        created = []
        try:
            for name in names:
                together.wait()
                created += [name] * Customer.objects.update_or_create({"credit": 1}, name=name)[1]
        except BaseException:
            together.abort()
            raise
        return created

    workers = [threads.submit(alone, work) for _ in range(8)]
    assert sorted(name for each in workers for name in each.result(PATIENCE_S)) == sorted(names)


def test_nowait_and_skip_locked(database, other):
    unpaid = Order.objects.filter(paid=False).order_by("-id")
    with atomic():
        assert ids(unpaid.select_for_update(no_key=True)[1:3]) == [5, 4]
        assert other(lambda: ids(unpaid.select_for_update(skip_locked=True)[:2])).result() == [3, 2]
        with pytest.raises(OperationalError):
            other(lambda: unpaid.select_for_update(nowait=True).get(id=4)).result()


def test_of_chooses_the_tables(database, other):
    orders = Order.objects.select_related("customer").filter(id=1)
    for of, free_orders, free_names in [((), 5, ["bob"]), (("self",), 5, ["ann", "bob"]),
                                        (("customer",), 6, ["bob"])]:
        with atomic():
            assert orders.select_for_update(of=of).get().customer.name == "ann"
            assert (len(free(other)), free(other, Customer, "name")) == (free_orders, free_names)
    with pytest.raises(NotSupportedError, match="nullable side"), atomic():
        Order.objects.select_related("payer").select_for_update().first()


def test_inherited_models_composite_keys_subqueries_and_raw_sql(database, other):
    Gift.objects.create(id=7, customer=Customer.objects.first(), note="n")
    key = datetime.date(2024, 2, 29), decimal.Decimal("1.50")
    Line.objects.bulk_create([Line(pk=key, count=1), Line(pk=(key[0], 2), count=2)])
    with atomic():
        assert Gift.objects.select_for_update().get().note == "n"
        assert Line.objects.select_for_update().get(pk=key).count == 1
        newest = Order.objects.filter(id__lt=7).select_for_update(skip_locked=True).order_by("-id")
        assert Order.objects.filter(id__in=Subquery(newest.values("id")[:1])).count() == 1
        assert Order.objects.raw("SELECT * FROM shop_order WHERE id = %s FOR UPDATE", [1])
        assert Order.objects.select_for_update().filter(id=2).exists()
        assert Order.objects.select_for_update().count() == 7
        assert Order.objects.select_for_update().explain()
        assert (free(other), free(other, Line, "count")) == ([3, 4, 5], [2])


def test_a_nested_block_that_fails_gives_back_only_its_own_rows(database, other):
    with atomic():
        Order.objects.select_for_update().get(id=1)
        with atomic():
            Order.objects.select_for_update().get(id=2)
        with pytest.raises(IntegrityError), atomic():
            list(Order.objects.select_for_update().filter(id__in=[1, 3]))
            Customer.objects.create(name="ann")
        assert free(other) == [3, 4, 5, 6]
        Order.objects.filter(id=1).update(total=1)
    assert Order.objects.get(id=1).total == 1


def test_outside_a_transaction_it_is_refused(database):
    with pytest.raises(transaction.TransactionManagementError):
        Order.objects.select_for_update().first()


def test_without_autocommit_rows_stay_locked_until_the_commit(database, other):
    transaction.set_autocommit(False, using=Router.alias)
    try:
        Order.objects.select_for_update().get(id=1)
        assert 1 not in free(other)
        transaction.commit(using=Router.alias)
        assert 1 in free(other)
    finally:
        transaction.set_autocommit(True, using=Router.alias)


def add_credit():
    Customer.objects.filter(order__id=1).update(credit=F("credit") + 1)


def save_name():
    ann = Customer.objects.get(name="ann")
    ann.name = "anna"
    ann.save(update_fields=["name"])


def upsert():
    Customer.objects.bulk_create([Customer(name="ann", credit=7)], update_conflicts=True,
                                 update_fields=["credit"], unique_fields=["name"])


def delete_if_poor():
    with connections[Router.alias].cursor() as cursor:
        cursor.execute("DELETE FROM shop_customer WHERE name = 'ann' AND credit = 0")


@pytest.mark.parametrize("in_atomic", [False, True])
@pytest.mark.parametrize("write, credit", [
    (add_credit, 11), (save_name, 10), (upsert, 7), (delete_if_poor, 10)])
def test_a_plain_write_waits_for_the_row(database, threads, write, credit, in_atomic):
    with atomic():
        ann = Customer.objects.select_for_update().get(name="ann")
        writer = threads.submit(alone, atomic()(write) if in_atomic else write)
        database.wait_for_waiters(1)
        ann.credit += 10
        ann.save()
    writer.result(PATIENCE_S)
    ann.refresh_from_db()
    assert ann.credit == credit


def test_a_deadlock_costs_one_transaction(database, other):
    both_hold_one = threading.Barrier(2, timeout=PATIENCE_S)

    def pay(*order_ids):
        Order.objects.select_for_update().get(id=order_ids[0])
        both_hold_one.wait()
        Order.objects.select_for_update().get(id=order_ids[1])
        Order.objects.filter(id__in=order_ids).update(total=F("total") + 1)

    endings = [other(lambda: pay(1, 2)), other(lambda: pay(2, 1))]
    [error] = filter(None, (ending.exception(PATIENCE_S) for ending in endings))
    assert type(error) is OperationalError and "deadlock" in str(error)
    assert list(Order.objects.filter(id__lt=3).values_list("total", flat=True)) == [1, 1]


def test_sixteen_threads_lose_no_checkout(database, threads):
    def check_out(number):
        with atomic():
            order = Order.objects.select_for_update().get(id=number % 6 + 1)
            customer = Customer.objects.select_for_update().get(id=order.customer_id)
            order.total += 1
            customer.credit += 1
            order.save()
            customer.save()

    list(threads.map(lambda first: alone(lambda: [check_out(first + n) for n in range(6)]),
                     range(16)))
    assert set(Order.objects.values_list("total", flat=True)) == {16}
    assert set(Customer.objects.values_list("credit", flat=True)) == {48}


def test_workers_take_each_job_once(database, threads):
    def work():
        taken = []
        while True:
            with atomic():
                job = Order.objects.select_for_update(skip_locked=True).filter(paid=False).first()
                if job is None:
                    return taken
                job.paid = True
                job.save()
                taken.append(job.id)

    ann = Customer.objects.first()
    Order.objects.bulk_create(Order(id=id, customer=ann) for id in range(7, 61))
    assert sorted(sum(threads.map(alone, [work] * 6), [])) == list(range(1, 61))


def test_saving_while_iterating_beside_another_writer(database, other):
    ann = Customer.objects.first()
    Order.objects.bulk_create(Order(id=id, customer=ann) for id in range(7, 1201))
    seen = 0
    for order in Order.objects.order_by("id").iterator(chunk_size=10):
        seen += 1
        if order.id % 400 == 1:
            other(add_credit).result(PATIENCE_S)
            order.save()
    assert seen == 1200


@only_ours
def test_a_named_lock_lasts_until_the_commit_and_raises_djangos_error(database, other):
    def try_it():
        with lock("report", timeout_ms=0) as token:
            return token

    with atomic():
        with contextlib.suppress(KeyError), lock("report"):
            add_credit()
            raise KeyError
        error = other(try_it).exception(PATIENCE_S)
    assert isinstance(error, OperationalError) and isinstance(error, lockgraph.Timeout)
    with lock("report") as token:
        connections.close_all()
        assert other(try_it).exception(PATIENCE_S)
    assert other(try_it).result(PATIENCE_S) > token
