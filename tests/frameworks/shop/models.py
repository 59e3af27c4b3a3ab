import uuid

from django.db import models


class Customer(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=20, unique=True)
    credit = models.IntegerField(default=0)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    payer = models.ForeignKey(Customer, models.SET_NULL, null=True, related_name="+")
    paid = models.BooleanField(default=False)
    total = models.IntegerField(default=0)


class Gift(Order):
    note = models.TextField()


class Line(models.Model):
    pk = models.CompositePrimaryKey("day", "price")
    day = models.DateField()
    price = models.DecimalField(max_digits=6, decimal_places=2)
    count = models.IntegerField()
