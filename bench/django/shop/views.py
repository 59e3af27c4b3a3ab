import time

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.http import HttpRequest, JsonResponse
from django.urls import path

from .models import Order, Payment


def check_out(request: HttpRequest, order_id: int) -> JsonResponse:
    with transaction.atomic():
        order = Order.objects.select_for_update().get(pk=order_id)
        time.sleep(settings.WORK_S)  # The payment service.
        order.payments += 1
        order.save()
        Payment.objects.create(order=order, amount=order.total)
    return JsonResponse({"payments": order.payments})


def stock(request: HttpRequest, count: int) -> JsonResponse:
    Order.objects.bulk_create(Order(pk=number) for number in range(1, count + 1))
    return JsonResponse({})


def audit(request: HttpRequest) -> JsonResponse:
    return JsonResponse({**Order.objects.aggregate(counted=Sum("payments")),
                         "recorded": Payment.objects.count()})


urlpatterns = [path("check-out/<int:order_id>", check_out), path("stock/<int:count>", stock),
               path("audit", audit)]
